import { messageOf } from "../../../../common/support/errors.ts";
import { formatBytes } from "../../../../common/support/units.ts";
import type { Activity } from "../../activity.ts";
import { isInMemory, type ListedModel } from "../../listed-model.ts";
import { button, element, find, setText } from "../dom.ts";
import { facts, tokens } from "../format.ts";
import type { Server } from "../server.ts";
import type { ModelPicker } from "./model-picker.ts";

type Verb = "Load" | "Unload";

/** The server's models, each with a button that loads or unloads it. Rows are updated in place, which keeps the focus. */
export class ModelList {
  private readonly list = find("models", HTMLElement);
  private readonly problem = find("models-problem", HTMLElement);
  private rows = new Map<string, Row>();
  private seen = "";

  constructor(
    private readonly server: Server,
    private readonly picker: ModelPicker,
    private readonly onList: (models: ListedModel[]) => void,
  ) {
    find("show-models", HTMLButtonElement).onclick = () => {
      this.problem.textContent = "";
      find("models-dialog", HTMLDialogElement).showModal();
    };
  }

  /** Asks for the details whenever the names or the states have changed. */
  async follow(states: Activity["models"]): Promise<void> {
    if (JSON.stringify(states) === this.seen) return;
    const { data } = await this.server.json<{ data: ListedModel[] }>("v1/models");
    this.seen = JSON.stringify(states);
    const rows = new Map(data.map(({ id }) => [id, this.rows.get(id) ?? new Row((verb) => this.act(verb, id))]));
    for (const [id, row] of this.rows) if (!rows.has(id)) row.root.remove();
    this.rows = rows;
    for (const [index, model] of data.entries()) {
      const row = rows.get(model.id);
      row?.update(model, states.find(({ id }) => id === model.id)?.unloading);
      const inPlace = this.list.children[index] ?? null;
      if (row && row.root !== inPlace) this.list.insertBefore(row.root, inPlace);
    }
    this.picker.update(data);
    this.onList(data);
  }

  /** Drops the last error and makes the next poll fetch the list again, as when the server may have restarted. */
  forget(): void {
    this.seen = "";
    this.problem.textContent = "";
  }

  private async act(verb: Verb, id: string): Promise<void> {
    this.problem.textContent = "";
    try {
      await this.server.post(`models/${verb.toLowerCase()}`, { model: id });
      if (verb === "Load") await this.picker.prefer(id);
    } catch (error) {
      this.problem.textContent = messageOf(error);
    }
    this.seen = "";
  }
}

class Row {
  private readonly name = element("span");
  private readonly details = element("small");
  private readonly action = button("", () => this.press());
  readonly root = element("li", {}, [element("div", {}, [this.name, this.details]), this.action]);
  private verb: Verb = "Load";

  constructor(private readonly act: (verb: Verb) => Promise<void>) {}

  update(model: ListedModel, unloading = false): void {
    const { id, status, context_length: context, capabilities, meta } = model;
    this.verb = isInMemory(model) ? "Unload" : "Load";
    const state = status.device ? `${status.value} on ${status.device}` : status.value;
    const details = facts(
      unloading ? "unloading, once its requests have finished" : state,
      meta?.size !== undefined && formatBytes(meta.size),
      context !== undefined && tokens(context),
      capabilities?.join(", "),
    );
    setText(this.name, id);
    setText(this.details, details);
    setText(this.action, this.verb);
    this.action.ariaLabel = `${this.verb} ${id}`;
    this.action.ariaDisabled = unloading ? "true" : null;
  }

  private press(): void {
    if (this.action.ariaDisabled) return;
    // A button that is `disabled` would lose the focus. The next `update` frees this one.
    this.action.ariaDisabled = "true";
    void this.act(this.verb);
  }
}
