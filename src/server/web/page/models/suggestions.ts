import { messageOf } from "../../../../common/support/errors.ts";
import { formatBytes } from "../../../../common/support/units.ts";
import type { Suggestion } from "../../../../models/suggested/fit.ts";
import { isAvailable, type ListedModel, type SuggestedModels } from "../../listed-model.ts";
import { linesOf } from "../chat/stream.ts";
import { button, element, find, setText } from "../dom.ts";
import { facts, percent, tokens } from "../format.ts";
import type { Server } from "../server.ts";
import type { ModelPicker } from "./model-picker.ts";

/** The server first has to ask each of its devices what it is. */
const PATIENCE_MS = 60_000;

/** A line of the answer to `POST /api/pull`. */
interface PullReport {
  status?: string;
  completed?: number;
  total?: number;
  error?: string;
}

/** The models that suit the server's machine. They show under Models or, while there is none to chat with, in the chat's place. */
export class Suggestions {
  private readonly root = find("suggestions", HTMLElement);
  private readonly list = find("suggested", HTMLElement);
  private readonly problem = find("suggestions-problem", HTMLElement);
  private readonly dialog = find("models-dialog", HTMLDialogElement);
  private readonly rows = new Map<string, HTMLElement>();
  private offered: ListedModel[] = [];
  /** The model that the user downloaded last, until the server offers it. */
  private awaited?: string;
  private asked = false;

  constructor(
    private readonly server: Server,
    private readonly picker: ModelPicker,
  ) {
    find("show-models", HTMLButtonElement).addEventListener("click", () => this.fetchOnce());
  }

  update(offered: ListedModel[]): void {
    this.offered = offered.filter(isAvailable);
    const hasNone = this.picker.current === undefined;
    const place = hasNone ? find("scroller", HTMLElement) : this.dialog;
    if (this.root.parentElement !== place) place.append(this.root);
    if (hasNone || this.dialog.open) void this.fetchOnce();
    this.hideOffered();
  }

  /** Has the list fetched again, as when the server has restarted. */
  forget(): void {
    this.asked = false;
    setText(this.problem, "");
  }

  private async fetchOnce(): Promise<void> {
    if (this.asked) return;
    this.asked = true;
    const reply = await this.server.json<SuggestedModels>("models/suggested", PATIENCE_MS).catch(() => undefined);
    this.asked = reply !== undefined;
    const { suggestions = [], device = "" } = reply ?? {};
    this.rows.clear();
    for (const [name, uses] of Map.groupBy(suggestions, ({ name }) => name)) this.rows.set(name, this.row(name, uses));
    this.list.replaceChildren(...this.rows.values());
    setText(find("suggestions-title", HTMLElement), `Models that suit ${device}`);
    this.root.hidden = this.rows.size === 0;
    this.hideOffered();
  }

  private hideOffered(): void {
    const offeredAs = (name?: string) =>
      this.offered.find(({ id, aliases = [] }) => name && [id, ...aliases].includes(name));
    for (const [name, row] of this.rows) row.hidden = offeredAs(name) !== undefined;
    const arrived = offeredAs(this.awaited);
    if (!arrived) return;
    this.awaited = undefined;
    void this.picker.prefer(arrived.id);
  }

  private row(name: string, uses: Suggestion[]): HTMLElement {
    const { quantization, bytes = 0, context, tokens_per_second: speed, drafter } = uses[0] ?? {};
    const details = facts(
      `for ${uses.map(({ use }) => use).join(" and ")}`,
      quantization,
      formatBytes(bytes),
      context !== undefined && tokens(context),
      speed !== undefined && `about ${speed} tok/s${drafter ? `, more with its ${drafter} drafter` : ""}`,
    );
    const bar = element("progress", { hidden: true, ariaLabel: `Downloading ${name}` });
    const action = button("Download", () => action.ariaDisabled || this.download(name, action, bar), {
      ariaLabel: `Download ${name}`,
    });
    return element("li", {}, [element("div", {}, [name, element("small", {}, [details]), bar]), action]);
  }

  private async download(name: string, action: HTMLElement, bar: HTMLProgressElement): Promise<void> {
    action.ariaDisabled = "true";
    bar.hidden = false;
    this.awaited = name;
    setText(this.problem, "");
    try {
      await this.pull(name, (share) => {
        bar.value = share;
        setText(action, percent(share));
      });
      setText(action, "Downloaded");
    } catch (error) {
      setText(this.problem, `Cannot download ${name}: ${messageOf(error)}`);
      setText(action, "Download");
      action.ariaDisabled = null;
    }
    bar.hidden = true;
  }

  private async pull(model: string, onProgress: (share: number) => void): Promise<void> {
    for await (const line of linesOf(await this.server.post("api/pull", { model }))) {
      const { status, completed = 0, total, error }: PullReport = JSON.parse(line);
      if (error) throw new Error(error);
      if (status === "success") return;
      if (total) onProgress(completed / total);
    }
  }
}
