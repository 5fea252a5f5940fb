import type { ModelPicker } from "../models/model-picker.ts";
import type { Server } from "../server.ts";
import { ask } from "./ask.ts";
import type { OpenChat } from "./open-chat.ts";
import type { ReplyView } from "./reply-view.ts";
import { type Answer, messagesOf, newId, type Turn, UNFINISHED } from "./turns.ts";

/** How often a reply under way is kept, for a reload in its middle. */
const SAVE_MS = 1000;

/** A reply under way. From its first text on it is kept in its conversation, even after that has left the screen. */
export class Reply {
  readonly answer: Answer;
  private readonly stopper = new AbortController();
  private savedAt?: number;
  private timer?: ReturnType<typeof setTimeout>;
  private ended = false;

  /** It is the turn that follows `turns`. */
  constructor(
    private readonly chat: OpenChat,
    readonly turns: Turn[],
  ) {
    this.answer = { role: "assistant", id: newId(), follows: turns.at(-1)?.id, model: "", content: "", reasoning: "" };
  }

  /** Whether any of it has been kept. */
  get received(): boolean {
    return this.savedAt !== undefined;
  }

  stop(): void {
    this.stopper.abort();
  }

  /** Rejects with whatever ended it early, unless that was `stop`. */
  async receive(server: Server, picker: ModelPicker, view: ReplyView): Promise<void> {
    const { answer } = this;
    const { settings } = this.chat.saved;
    const { signal } = this.stopper;
    try {
      signal.throwIfAborted();
      const stopped = new Promise<undefined>((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
      const model = await Promise.race([picker.chosen(), stopped]);
      if (!model) throw new Error("the server has no model to chat with");
      answer.model = model.id;
      if (model.status.value !== "loaded") view.waitFor(`Loading ${model.id}`);
      const body = { ...settings.sampling, messages: messagesOf(this.turns, settings) };
      await ask(server, model, body, answer, () => this.grow(view), signal);
    } catch (error) {
      answer.interruption = signal.aborted ? "Stopped" : "Interrupted";
      if (!signal.aborted) throw error;
    } finally {
      this.ended = true;
      if (this.hasText || !answer.interruption || answer.timings) this.save(answer);
    }
  }

  /** Keeps all that has come so far. */
  flush(): void {
    if (this.hasText && !this.ended) this.save({ ...this.answer, interruption: UNFINISHED });
  }

  private get hasText(): boolean {
    return Boolean(this.answer.content || this.answer.reasoning);
  }

  private grow(view: ReplyView): void {
    view.refresh();
    // A hidden tab's timers can be a minute late, so the text that arrives sets the pace, and the timer catches its last.
    if (Date.now() - (this.savedAt ?? 0) >= SAVE_MS) this.flush();
    else this.timer ??= setTimeout(() => this.flush(), SAVE_MS);
  }

  private save(answer: Answer): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    // The turns before it go along once, since another tab may have withdrawn the message that it answers.
    void this.chat.change(this.received ? { turns: [answer] } : { turns: [...this.turns, answer], chosen: answer.id });
    this.savedAt = Date.now();
  }
}
