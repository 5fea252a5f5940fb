import { button, copyButton, element } from "../dom.ts";
import { compact, duration, facts, percent, promptSize, routeText, tokens } from "../format.ts";
import { Markdown } from "./markdown.ts";
import type { Timings } from "./stream.ts";
import type { Answer } from "./turns.ts";

/** Shows one reply as it arrives: its reasoning, which can be folded away, its answer, and then its timings. */
export class ReplyView {
  readonly root = element("article", { className: "reply", ariaLabel: "Reply", ariaBusy: "true" });
  private readonly text = new Markdown();
  private readonly thoughts = new Markdown();
  private readonly summary = element("summary", {}, ["Thinking"]);
  private readonly fold = element("details", { hidden: true, open: true }, [this.summary, this.thoughts.root]);
  private readonly waiting = element("p", { className: "pending" }, ["Reading"]);
  private answering = false;
  private frame?: number;

  constructor(
    private readonly answer: Answer,
    private readonly regenerate: () => void,
  ) {
    this.root.append(this.waiting, this.fold, this.text.root);
  }

  waitFor(what: string): void {
    this.waiting.textContent = what;
  }

  /** Redraws the answer, at most once for each animation frame. */
  refresh(): void {
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  /** Finishes the reply and adds its footer, with `controls` ahead of the Regenerate and Copy buttons. */
  end(controls: HTMLElement[]): HTMLElement {
    const { model, interruption, timings, route, content, warnings = [] } = this.answer;
    this.draw();
    this.waiting.remove();
    this.summary.textContent = "Reasoning";
    const cautions = warnings.map((warning) => `Warning: ${warning}`);
    const lines = [interruption, ...cautions, timings && timingsText(timings), facts(model, route && routeText(route))];
    const said = lines.flatMap((line) => (line ? [element("div", {}, [line])] : []));
    const buttons = [button("Regenerate", this.regenerate, { className: "quiet" }), copyButton("reply", () => content)];
    this.root.append(element("footer", {}, [element("div", {}, said), element("span", {}, [...controls, ...buttons])]));
    this.root.ariaBusy = "false";
    return this.root;
  }

  private draw(): void {
    const { content, reasoning } = this.answer;
    if (this.frame !== undefined) cancelAnimationFrame(this.frame);
    this.frame = undefined;
    this.waiting.hidden = Boolean(content || reasoning);
    this.fold.hidden = !reasoning.trim();
    if (content && !this.answering) {
      this.answering = true;
      this.fold.open = false;
      this.summary.textContent = "Reasoning";
    }
    this.thoughts.show(reasoning);
    this.text.show(content);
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
