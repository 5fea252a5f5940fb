import type { ModelPicker } from "../models/model-picker.ts";
import type { Server } from "../server.ts";
import { ask } from "./ask.ts";
import type { OpenChat } from "./open-chat.ts";
import type { ReplyView } from "./reply-view.ts";
import { type Answer, messagesOf, newId, type Turn, UNFINISHED } from "./turns.ts";

/** A reply is saved this often while it is being written, so that a reload loses little of it. */
const SAVE_MS = 1000;

/** A reply that is being written. It is saved from its first text on, even if its conversation is no longer open. */
export class Reply {
  readonly answer: Answer;
  private readonly stopper = new AbortController();
  private savedAt?: number;
  private timer?: ReturnType<typeof setTimeout>;
  private ended = false;

  /** `turns` are the conversation that it replies to. */
  constructor(
    private readonly chat: OpenChat,
    private readonly turns: Turn[],
  ) {
    this.answer = { role: "assistant", id: newId(), follows: turns.at(-1)?.id, model: "", content: "", reasoning: "" };
  }

  /** Whether any part of it has been saved. */
  get received(): boolean {
    return this.savedAt !== undefined;
  }

  stop(): void {
    this.stopper.abort();
  }

  /** Streams the reply into `view`. It rejects if anything other than `stop` ends the reply early. */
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

  /** Saves what has arrived so far. */
  flush(): void {
    if (this.hasText && !this.ended) this.save({ ...this.answer, interruption: UNFINISHED });
  }

  private get hasText(): boolean {
    return Boolean(this.answer.content || this.answer.reasoning);
  }

  private grow(view: ReplyView): void {
    view.refresh();
    // Timers in a hidden tab can be a minute late, so arriving text triggers the saves. The timer only saves the last
    // text before a pause.
    if (Date.now() - (this.savedAt ?? 0) >= SAVE_MS) this.flush();
    else this.timer ??= setTimeout(() => this.flush(), SAVE_MS);
  }

  private save(answer: Answer): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    // The first save includes the earlier turns, since another tab may have withdrawn the message that this answers.
    void this.chat.change(this.received ? { turns: [answer] } : { turns: [...this.turns, answer], chosen: answer.id });
    this.savedAt = Date.now();
  }
}
