import { find } from "../dom.ts";
import type { ChatStore } from "../history/store.ts";
import type { ModelPicker } from "../models/model-picker.ts";
import type { Server } from "../server.ts";
import { ask, explain } from "./ask.ts";
import type { Composer } from "./composer.ts";
import type { Notices } from "./notices.ts";
import { askForSettings } from "./settings-dialog.ts";
import { Transcript } from "./transcript.ts";
import { type Answer, messagesOf, newChat, type Question, type SavedChat, type Turn, titleOf } from "./turns.ts";

/** How often a reply under way is kept, for a reload in its middle. */
const SAVE_MS = 1000;

interface Parts {
  server: Server;
  composer: Composer;
  notices: Notices;
  picker: ModelPicker;
  store: ChatStore;
}

/** The open conversation, whose id is the address's fragment, and the reply under way. */
export class Conversation {
  private readonly announcement = find("announcement", HTMLElement);
  private readonly transcript = new Transcript({
    edit: (index) => void this.edit(index),
    regenerate: (index) => void this.regenerate(index),
  });
  private chat = newChat();
  /** The place of the turn that the next message replaces. */
  private editing?: number;
  private replying?: { stopper: AbortController; ended: Promise<void> };

  constructor(private readonly parts: Parts) {}

  start(): void {
    const { composer, store } = this.parts;
    composer.listen(
      (question) => this.send(question),
      () => void this.stop(),
    );
    find("new-chat", HTMLButtonElement).onclick = () => this.leave(this.chat.id);
    find("show-settings", HTMLButtonElement).onclick = () =>
      askForSettings(this.chat.settings, (settings) => {
        this.chat.settings = settings;
        if (this.chat.turns.length > 0) void store.save(this.chat);
      });
    window.onhashchange = () => this.open(location.hash.slice(1));
    store.watch((id) => id === this.chat.id && !this.replying && this.open(id));
    if (location.hash) void this.open(location.hash.slice(1));
  }

  /** Starts a new conversation with the same settings, if this one is open. */
  async leave(id: string): Promise<void> {
    if (id !== this.chat.id) return;
    await this.stop();
    history.pushState(null, "", location.pathname);
    this.show(newChat(this.chat.settings));
  }

  renamed({ id, title }: SavedChat): void {
    if (id === this.chat.id) this.chat.title = title;
  }

  private async open(id: string): Promise<void> {
    await this.stop();
    const chat = await this.parts.store.get(id);
    if (!chat) history.replaceState(null, "", location.pathname);
    this.show(chat ?? newChat(this.chat.settings));
    await this.parts.picker.prefer(this.chat.turns.findLast((turn) => turn.role === "assistant")?.model);
  }

  private show(chat: SavedChat): void {
    this.chat = chat;
    this.editing = undefined;
    this.transcript.show(chat.turns);
    this.parts.notices.clear();
    this.parts.composer.focus();
  }

  private async stop(): Promise<void> {
    this.replying?.stopper.abort();
    await this.replying?.ended;
  }

  private send(question: Question): void {
    const kept = this.chat.turns.slice(0, this.editing);
    const { editing } = this;
    this.reply([...kept, question], () => {
      this.parts.composer.restore(question);
      if (editing !== undefined) this.markEditing(editing);
    });
  }

  private async edit(index: number): Promise<void> {
    await this.stop();
    const turn = this.chat.turns[index];
    if (turn?.role !== "user") return;
    this.parts.notices.clear();
    if (this.editing !== undefined) this.parts.composer.take();
    this.parts.composer.restore(turn);
    this.markEditing(index);
  }

  private markEditing(index: number): void {
    this.editing = index;
    this.transcript.show(this.chat.turns.slice(0, index));
    this.parts.notices.offer("Sending replaces that message and all after it.", "Cancel", () => {
      this.parts.composer.take();
      this.show(this.chat);
    });
  }

  private async regenerate(index: number): Promise<void> {
    await this.stop();
    if (!this.replying) this.reply(this.chat.turns.slice(0, index));
  }

  /** Asks for the turn that follows `turns`. If none comes, the conversation stays as it was. */
  private reply(turns: Turn[], onNothing?: () => void): void {
    const { composer, notices } = this.parts;
    const stopper = new AbortController();
    notices.clear();
    this.editing = undefined;
    composer.setBusy(true);
    const ended = this.receive(turns, stopper.signal).then((received) => {
      this.replying = undefined;
      composer.setBusy(false);
      if (!received) onNothing?.();
    });
    this.replying = { stopper, ended };
  }

  private async receive(turns: Turn[], signal: AbortSignal): Promise<boolean> {
    const { server, picker, notices } = this.parts;
    const { settings, turns: before } = this.chat;
    const answer: Answer = { role: "assistant", model: "", content: "", reasoning: "" };
    const hasText = () => Boolean(answer.content || answer.reasoning);
    this.transcript.show(turns);
    const view = this.transcript.begin(answer);
    this.announcement.textContent = "Waiting for the reply";
    const saver = setInterval(
      () => hasText() && this.keep([...turns, { ...answer, interruption: "Interrupted" }]),
      SAVE_MS,
    );
    try {
      const stopped = new Promise<undefined>((resolve) => signal.addEventListener("abort", () => resolve(undefined)));
      const model = await Promise.race([picker.chosen(), stopped]);
      if (!model) throw new Error("the server has no model to chat with");
      answer.model = model.id;
      if (model.status.value !== "loaded") view.waitFor(`Loading ${model.id}`);
      await ask(
        server,
        model,
        { ...settings.sampling, messages: messagesOf(turns, settings) },
        answer,
        () => view.refresh(),
        signal,
      );
    } catch (error) {
      if (!signal.aborted) notices.showProblem(...explain(error));
      answer.interruption = signal.aborted ? "Stopped" : "Interrupted";
      if (!hasText()) {
        this.transcript.show(before);
        return false;
      }
    } finally {
      clearInterval(saver);
    }
    await this.keep([...turns, answer]);
    view.end();
    // Said once and whole: a live region that grew by the token would stutter.
    this.announcement.textContent = answer.content || "The reply is empty";
    if (before.length >= turns.length) {
      notices.offer("The earlier version was replaced.", "Undo", () => {
        void this.keep(before);
        this.show(this.chat);
      });
    }
    return true;
  }

  private keep(turns: Turn[]): Promise<void> {
    const { chat } = this;
    const [first] = turns;
    Object.assign(chat, {
      turns,
      changedAt: Date.now(),
      title: chat.title || (first?.role === "user" ? titleOf(first) : ""),
    });
    // An address that names another conversation is about to open it.
    if (!location.hash) history.replaceState(null, "", `#${chat.id}`);
    return this.parts.store.save(chat);
  }
}
