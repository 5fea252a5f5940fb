import { button, copyButton, element, find } from "../dom.ts";
import { thumbnail } from "./attachments.ts";
import { ReplyView } from "./reply-view.ts";
import type { Answer, Question, Turn } from "./turns.ts";
import { versionsOf } from "./versions.ts";

/** What the buttons of a turn do. */
interface TurnActions {
  edit(question: Question): void;
  /** Asks for a reply to the message with this id. */
  answer(question: string): void;
  /** Shows the version with this id. */
  choose(id: string): void;
}

/** A turn on the screen. `look` is a key that changes whenever the turn has to be drawn again. */
interface Shown {
  look: string;
  live?: { answer: Answer; view: ReplyView };
}

/** The turns on the screen. */
export class Transcript {
  private readonly root = find("turns", HTMLElement);
  private readonly scroller = find("scroller", HTMLElement);
  private shown: Shown[] = [];
  private following = true;

  constructor(private readonly actions: TurnActions) {
    this.followGrowth();
  }

  /** Shows `thread`, one path through `all` the turns, and ends a streaming reply. Unchanged turns stay in place. */
  show(thread: Turn[], all: Turn[]): void {
    const shown = thread.map((turn, index) => {
      const versions = versionsOf(all, turn);
      const unanswered = turn.role === "user" && !all.some(({ follows }) => follows === turn.id);
      const growth = turn.role === "user" ? [] : [turn.content.length, turn.reasoning.length, turn.interruption];
      const look = `${[turn.id, versions.length, unanswered, ...growth]}`;
      const old = this.shown[index];
      if (old?.look === look) return old;
      const arrows = this.arrows(turn, versions);
      const view = old?.live?.answer.id === turn.id ? old.live.view : undefined;
      const drawn =
        turn.role === "user" ? this.question(turn, arrows, unanswered) : (view ?? this.reply(turn)).end(arrows);
      const place = this.root.children[index];
      if (!place) this.root.append(drawn);
      else if (place !== drawn) place.replaceWith(drawn);
      return { look };
    });
    while (this.root.children.length > thread.length) this.root.lastChild?.remove();
    if (this.shown.length === 0) this.following = true;
    this.shown = shown;
  }

  /** Adds a reply that is still to be written. */
  begin(answer: Answer): ReplyView {
    const view = this.reply(answer);
    this.shown.push({ look: "", live: { answer, view } });
    this.root.append(view.root);
    this.following = true;
    return view;
  }

  private reply(answer: Answer): ReplyView {
    return new ReplyView(answer, () => this.actions.answer(answer.follows ?? ""));
  }

  private question(question: Question, arrows: HTMLElement[], unanswered: boolean): HTMLElement {
    const { id, text, attachments } = question;
    const edit = button("Edit", () => this.actions.edit(question), { className: "quiet" });
    const retry = unanswered
      ? [button("Get a reply", () => this.actions.answer(id), { className: "quiet retry" })]
      : [];
    return element("article", { className: "question", ariaLabel: "You" }, [
      element("div", {}, [...attachments.map(thumbnail), element("div", {}, [text])]),
      element("footer", {}, [...arrows, ...retry, edit, copyButton("message", () => text)]),
    ]);
  }

  /** The arrows that switch to a turn's other versions, if it has any. */
  private arrows(turn: Turn, versions: Turn[]): HTMLElement[] {
    if (versions.length < 2) return [];
    const index = versions.findIndex(({ id }) => id === turn.id);
    const arrow = (sign: string, ariaLabel: string, to?: Turn) =>
      button(sign, () => to && this.actions.choose(to.id), { className: "quiet", ariaLabel, disabled: !to });
    const parts = [
      arrow("‹", "Earlier version", versions[index - 1]),
      `${index + 1} of ${versions.length}`,
      arrow("›", "Later version", versions[index + 1]),
    ];
    return [element("span", { className: "versions" }, parts)];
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
    // A click ends the automatic scrolling. Otherwise unfolding finished reasoning would scroll its start away.
    this.root.onclick = () => {
      if (!this.root.querySelector("[aria-busy=true]")) this.following = false;
    };
    const observer = new ResizeObserver(() => this.following && scroller.scrollTo(0, scroller.scrollHeight));
    observer.observe(this.root);
    observer.observe(scroller);
  }
}
