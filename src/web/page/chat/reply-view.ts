import { copyButton, element } from "../dom.ts";
import { compact, duration, facts, percent, promptSize, routeText, tokens } from "../format.ts";
import { Markdown } from "./markdown.ts";
import type { Chunk, Timings } from "./stream.ts";

/** One reply as it arrives: reasoning that folds away, the answer, and then what it cost. */
export class ReplyView {
  readonly root = element("article", { className: "reply", ariaLabel: "Reply", ariaBusy: "true" });
  content = "";
  reasoning = "";
  route?: Record<string, string>;

  private readonly answer = new Markdown();
  private readonly thoughts = new Markdown();
  private readonly summary = element("summary", {}, ["Thinking"]);
  private readonly fold = element("details", { hidden: true, open: true }, [this.summary, this.thoughts.root]);
  private readonly waiting = element("p", { className: "pending" });
  private timings?: Timings;
  private cutOff = false;
  private frame?: number;

  constructor(waitingFor: string) {
    this.waiting.textContent = waitingFor;
    this.root.append(this.waiting, this.fold, this.answer.root);
  }

  add({ choices: [choice] = [], timings }: Chunk): void {
    const { content = "", reasoning_content: reasoning = "" } = choice?.delta ?? {};
    if (content && !this.content) this.fold.open = false;
    this.content += content;
    this.reasoning += reasoning;
    this.timings ??= timings;
    this.cutOff ||= choice?.finish_reason === "length";
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  /** `interruption` says why the reply ended early, if it did. */
  end(interruption?: string): void {
    this.draw();
    this.waiting.remove();
    this.summary.textContent = "Reasoning";
    const ending = interruption ?? (this.cutOff ? "Cut off by the token limit or the context size" : undefined);
    const lines = [ending, this.timings && timingsText(this.timings), this.route && routeText(this.route)];
    const said = lines.flatMap((line) => (line ? [element("div", {}, [line])] : []));
    this.root.append(element("footer", {}, [element("div", {}, said), copyButton("reply", () => this.content)]));
    this.root.ariaBusy = "false";
  }

  private draw(): void {
    if (this.frame !== undefined) cancelAnimationFrame(this.frame);
    this.frame = undefined;
    this.waiting.hidden = Boolean(this.content || this.reasoning);
    this.fold.hidden = !this.reasoning.trim();
    if (this.content) this.summary.textContent = "Reasoning";
    this.thoughts.show(this.reasoning);
    this.answer.show(this.content);
  }
}

function timingsText(timings: Timings): string {
  return facts(
    tokens(timings.predicted_n),
    timings.predicted_per_second > 0 && `${compact(timings.predicted_per_second)} tok/s`,
    `${promptSize(timings.prompt_n + timings.cache_n, timings.cache_n)}, read in ${duration(timings.prompt_ms)}`,
    timings.draft_n > 0 && `${percent(timings.draft_n_accepted / timings.draft_n)} of drafts accepted`,
  );
}
