import { button, copyButton, element, find } from "../dom.ts";
import { thumbnail } from "./attachments.ts";
import { ReplyView } from "./reply-view.ts";
import type { Answer, Question, Turn } from "./turns.ts";

/** What the buttons of a turn do, given its place. */
export interface TurnActions {
  edit(index: number): void;
  regenerate(index: number): void;
}

/** The turns on the screen. */
export class Transcript {
  private readonly root = find("turns", HTMLElement);
  private readonly scroller = find("scroller", HTMLElement);
  private shown: Turn[] = [];
  private following = true;

  constructor(private readonly actions: TurnActions) {
    this.followGrowth();
  }

  /** Turns that are already there stay in place. */
  show(turns: Turn[]): void {
    let kept = 0;
    while (kept < turns.length && turns[kept] === this.shown[kept]) kept++;
    while (this.root.childNodes.length > kept) this.root.lastChild?.remove();
    for (const [index, turn] of turns.entries()) {
      if (index >= kept)
        this.root.append(turn.role === "user" ? this.question(turn, index) : this.reply(turn, index).end());
    }
    if (kept < turns.length) this.following = true;
    this.shown = [...turns];
  }

  /** Adds a reply that is still to be written. */
  begin(answer: Answer): ReplyView {
    const view = this.reply(answer, this.shown.push(answer) - 1);
    this.root.append(view.root);
    this.following = true;
    return view;
  }

  private reply(answer: Answer, index: number): ReplyView {
    return new ReplyView(answer, () => this.actions.regenerate(index));
  }

  private question({ text, attachments }: Question, index: number): HTMLElement {
    const edit = button("Edit", () => this.actions.edit(index), { className: "quiet" });
    return element("article", { className: "question", ariaLabel: "You" }, [
      element("div", {}, [...attachments.map(thumbnail), element("div", {}, [text])]),
      element("footer", {}, [edit, copyButton("message", () => text)]),
    ]);
  }

  /** Keeps the end in view, unless the user has scrolled up from it. */
  private followGrowth(): void {
    const { scroller } = this;
    let lastTop = 0;
    scroller.onscroll = () => {
      const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
      if (atEnd || scroller.scrollTop < lastTop) this.following = atEnd;
      lastTop = scroller.scrollTop;
    };
    // Unfolding finished reasoning should not scroll its start away.
    this.root.onclick = () => {
      if (!this.root.querySelector("[aria-busy=true]")) this.following = false;
    };
    const observer = new ResizeObserver(() => this.following && scroller.scrollTo(0, scroller.scrollHeight));
    observer.observe(this.root);
    observer.observe(scroller);
  }
}
