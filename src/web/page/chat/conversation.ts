import { messageOf } from "../../../support/errors.ts";
import { element, find } from "../dom.ts";
import type { ModelPicker } from "../model-picker.ts";
import type { Server } from "../server.ts";
import type { Composer, Draft } from "./composer.ts";
import { thumbnail } from "./images.ts";
import { ReplyView } from "./reply-view.ts";
import { chunksOf, routeOf } from "./stream.ts";

/** The turns so far, and the reply under way. */
export class Conversation {
  private readonly turns = find("turns", HTMLElement);
  private readonly scroller = find("scroller", HTMLElement);
  private readonly announcement = find("announcement", HTMLElement);
  private messages: object[] = [];
  private replying?: AbortController;
  private following = true;

  constructor(
    private readonly server: Server,
    private readonly composer: Composer,
    private readonly picker: ModelPicker,
  ) {}

  start(): void {
    this.composer.listen(
      (draft) => void this.send(draft),
      () => this.replying?.abort(),
    );
    find("new-chat", HTMLButtonElement).onclick = () => this.clear();
    this.followGrowth();
  }

  private clear(): void {
    this.replying?.abort();
    this.messages = [];
    this.turns.replaceChildren();
    this.composer.showProblem("");
    this.composer.focus();
  }

  private async send(draft: Draft): Promise<void> {
    const model = this.picker.chosen;
    const question = questionView(draft);
    const reply = new ReplyView(model && model.state !== "loaded" ? `Loading ${model.id}` : "Reading");
    this.turns.append(question, reply.root);
    this.following = true;
    this.announcement.textContent = "Waiting for the reply";

    const messages = [...this.messages, userMessage(draft)];
    const outcome = await this.stream(model?.id, messages, reply);
    if (!question.isConnected) return;
    if (outcome.kind === "failed") this.composer.showProblem(outcome.problem);
    if (outcome.kind !== "done" && !reply.content && !reply.reasoning) {
      question.remove();
      reply.root.remove();
      return this.composer.restore(draft);
    }
    reply.end({ done: undefined, stopped: "Stopped", failed: "Interrupted" }[outcome.kind]);
    this.messages = [...messages, { role: "assistant", content: reply.content, reasoning_content: reply.reasoning }];
    // Said once and whole: a live region that grew by the token would stutter.
    this.announcement.textContent = reply.content || "The reply is empty";
  }

  private async stream(model: string | undefined, messages: object[], reply: ReplyView) {
    this.replying = new AbortController();
    const { signal } = this.replying;
    this.composer.setBusy(true);
    try {
      const body = JSON.stringify({ model, messages, stream: true });
      const response = await this.server.request("v1/chat/completions", { method: "POST", body, signal });
      reply.route = routeOf(response);
      for await (const chunk of chunksOf(response)) reply.add(chunk);
      return { kind: "done" } as const;
    } catch (error) {
      return signal.aborted ? ({ kind: "stopped" } as const) : ({ kind: "failed", problem: messageOf(error) } as const);
    } finally {
      this.replying = undefined;
      this.composer.setBusy(false);
    }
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
    this.turns.onclick = () => {
      if (!this.replying) this.following = false;
    };
    const observer = new ResizeObserver(() => this.following && scroller.scrollTo(0, scroller.scrollHeight));
    observer.observe(this.turns);
    observer.observe(scroller);
  }
}

function userMessage({ text, pictures }: Draft): object {
  const images = pictures.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  return { role: "user", content: images.length > 0 ? [...images, { type: "text", text }] : text };
}

function questionView({ text, pictures }: Draft): HTMLElement {
  const parts = [...pictures.map(thumbnail), element("div", {}, [text])];
  return element("article", { className: "question", ariaLabel: "You" }, parts);
}
