import { messageOf } from "../../../../common/support/errors.ts";
import { formatBytes } from "../../../../common/support/units.ts";
import type { Activity } from "../../activity.ts";
import type { ListedModel } from "../../listed-model.ts";
import { button, element, find } from "../dom.ts";
import { facts, tokens } from "../format.ts";
import type { Server } from "../server.ts";

/** The server's models, each with a button that loads or unloads it. */
export class ModelList {
  private readonly list = find("models", HTMLElement);
  private readonly problem = find("models-problem", HTMLElement);
  private seen = "";

  constructor(
    private readonly server: Server,
    private readonly onList: (models: ListedModel[]) => void,
  ) {
    find("show-models", HTMLButtonElement).onclick = () => find("models-dialog", HTMLDialogElement).showModal();
  }

  /** Asks for the details whenever the names or the states have changed. */
  async follow(states: Activity["models"]): Promise<void> {
    if (JSON.stringify(states) === this.seen) return;
    const { data } = await this.server.json<{ data: ListedModel[] }>("v1/models");
    this.seen = JSON.stringify(states);
    this.list.replaceChildren(...data.map((model) => this.row(model)));
    this.onList(data);
  }

  /** Makes the next poll fetch the list again, as when the server may have restarted with other flags. */
  forget(): void {
    this.seen = "";
  }

  private row({ id, status, context_length: context, capabilities, meta }: ListedModel): HTMLElement {
    const verb = ["unloaded", "unavailable"].includes(status.value) ? "Load" : "Unload";
    const act = async () => {
      action.disabled = true;
      this.problem.textContent = "";
      await this.server.post(`models/${verb.toLowerCase()}`, { model: id }).catch((error) => {
        this.problem.textContent = messageOf(error);
      });
      this.forget();
    };
    const action = button(verb, act, { ariaLabel: `${verb} ${id}` });
    const details = facts(
      status.device ? `${status.value} on ${status.device}` : status.value,
      meta?.size !== undefined && formatBytes(meta.size),
      context !== undefined && tokens(context),
      capabilities?.join(", "),
    );
    return element("li", {}, [element("div", {}, [id, element("small", {}, [details])]), action]);
  }
}
