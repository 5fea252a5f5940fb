import { find } from "../dom.ts";
import type { DraftStore } from "../history/draft-store.ts";
import { type Change, emptyChat } from "../history/saved-chat.ts";
import type { ChatStore } from "../history/store.ts";
import type { ModelPicker } from "../models/model-picker.ts";
import type { Server } from "../server.ts";
import { explain } from "./ask.ts";
import type { Composer } from "./composer.ts";
import { Drafts } from "./drafts.ts";
import type { Notices } from "./notices.ts";
import { OpenChat } from "./open-chat.ts";
import { Reply } from "./reply.ts";
import { askForSettings } from "./settings-dialog.ts";
import { Transcript } from "./transcript.ts";
import { newId, type Question, type Settings, type Turn } from "./turns.ts";
import { threadOf } from "./versions.ts";

interface Parts {
  server: Server;
  composer: Composer;
  notices: Notices;
  picker: ModelPicker;
  store: ChatStore;
  draftStore: DraftStore;
  /** Called when a conversation is opened or begun. */
  onOpen(): void;
}

/** The browser's history entry for a conversation that has not begun. It holds the inherited settings. */
type Visit = { version: 1; settings: Settings };

/** Controls the open conversation and its buttons. The conversation's id is the fragment of the page's URL. */
export class Conversation {
  private readonly announcement = find("announcement", HTMLElement);
  private readonly deleted = find("deleted", HTMLElement);
  private readonly transcript = new Transcript({
    edit: (question) => this.afterStop(() => this.edit(question)),
    answer: (question) => this.afterStop(() => this.regenerate(question)),
    choose: (id) => this.afterStop(() => this.choose(id)),
  });
  private readonly drafts: Drafts;
  private chat: OpenChat;
  private opening: Promise<unknown> = Promise.resolve();
  private replying?: { reply: Reply; ended: Promise<void> };

  constructor(private readonly parts: Parts) {
    this.chat = new OpenChat(emptyChat(newId()), parts.store);
    this.drafts = new Drafts(parts.draftStore, parts.composer, () => this.showEditing());
  }

  start(): void {
    const { composer, store } = this.parts;
    composer.listen(
      () => this.opening,
      () => this.send(),
      () => this.replying?.reply.stop(),
    );
    find("new-chat", HTMLButtonElement).onclick = () => this.leave(this.chat.saved.id);
    find("keep-deleted", HTMLButtonElement).onclick = () => this.write({});
    find("show-settings", HTMLButtonElement).onclick = async () => {
      await this.opening;
      askForSettings(this.chat.saved.settings, (settings) => void this.write({ settings }));
    };
    window.onhashchange = () => this.open();
    // After a reload, the model that the user had picked stays, whichever one wrote the last reply.
    const keepsModel = this.parts.picker.hasChoice;
    window.addEventListener("beforeunload", () => this.flush());
    store.watch((id) => id === this.chat.saved.id && this.refresh());
    this.open(keepsModel);
  }

  /** If the conversation with this id is open, replaces it with a new one that has the same settings. */
  leave(id: string): void {
    if (id !== this.chat.saved.id) return;
    if (location.hash) history.pushState(null, "", location.pathname);
    this.open();
  }

  /** Saves what has arrived of the reply that is being written. */
  flush(): void {
    this.replying?.reply.flush();
  }

  private open(keepsModel = false): void {
    const { store, notices, composer, picker } = this.parts;
    const id = location.hash.slice(1);
    const visit: Visit | null = history.state;
    const { settings } = visit?.version === 1 ? visit : this.chat.saved;
    if (!id) history.replaceState({ version: 1, settings } satisfies Visit, "");
    this.flush();
    this.replying?.reply.stop();
    this.replying = undefined;
    const chat = new OpenChat(emptyChat(id || newId(), settings), store);
    this.chat = chat;
    this.opening = Promise.all([this.drafts.open(id), this.refresh()]);
    const lastModel = () => chat.thread.findLast((turn) => turn.role === "assistant")?.model;
    if (!keepsModel) void this.opening.then(() => picker.prefer(lastModel()));
    this.parts.onOpen();
    notices.clear();
    this.show();
    composer.focus();
  }

  private async refresh(): Promise<void> {
    await this.chat.refresh(!this.replying && !this.drafts.replaces);
    this.show();
  }

  /** The earlier message that is being edited in the message box, if any. */
  private get edited(): Turn | undefined {
    return this.chat.saved.turns.find(({ id }) => id === this.drafts.replaces);
  }

  /** The turns that the next message follows. */
  private get context(): Turn[] {
    const { edited, chat } = this;
    return edited ? upTo(chat, edited.id).slice(0, -1) : chat.thread;
  }

  private show(): void {
    const { chat, replying } = this;
    this.deleted.hidden = chat.state !== "deleted";
    this.parts.composer.setBusy(replying !== undefined);
    if (!replying) this.transcript.show(this.context, chat.saved.turns);
  }

  private showEditing(): void {
    const { notices, composer } = this.parts;
    notices.withdrawOffer();
    if (this.drafts.replaces) {
      notices.offer("Editing a message. The earlier version and what followed it are kept.", "Cancel", () => {
        void this.drafts.discard(this.drafts.take());
      });
    }
    this.show();
    composer.focus();
  }

  private async write(change: Change): Promise<boolean> {
    const { id } = this.chat.saved;
    const writing = this.chat.write(change);
    // A fragment that is already there is left alone: it may name another conversation that is about to open.
    if (!location.hash) history.replaceState(null, "", `#${id}`);
    void this.drafts.moveTo(id);
    this.show();
    return writing;
  }

  private async afterStop(act: () => unknown): Promise<void> {
    const { chat } = this;
    this.replying?.reply.stop();
    await this.replying?.ended;
    if (chat === this.chat && !this.replying) act();
  }

  private edit(question: Question): void {
    // Stopping the reply may already have withdrawn this message and put it back in the box.
    if (this.chat.thread.some(({ id }) => id === question.id)) void this.drafts.edit(question);
  }

  private choose(id: string): void {
    this.drafts.leaveEdit();
    this.parts.notices.clear();
    void this.chat.change({ chosen: id });
    this.show();
  }

  private regenerate(question: string): void {
    this.drafts.leaveEdit();
    this.reply(upTo(this.chat, question));
  }

  private send(): void {
    const { chat, context, edited } = this;
    const shown = chat.thread.at(-1)?.id;
    const question: Question = {
      ...this.parts.composer.message,
      role: "user",
      id: newId(),
      follows: context.at(-1)?.id,
    };
    const draft = this.drafts.take();
    const turns = [...context, question];
    this.reply(turns, {
      // The draft is deleted only once the conversation has stored the message, so that a crash cannot lose both.
      before: async () => {
        const kept = await this.write({ turns, chosen: question.id });
        await this.drafts.discard(draft, !kept);
      },
      onNothing: async () => {
        await this.drafts.giveBack(question, edited?.id);
        void chat.change({ withdrawn: question.id, chosen: shown });
      },
    });
  }

  /**
   * Asks the model for a reply to `turns`, and shows it in place of whatever followed them. The hook `before` runs
   * before the request, and `onNothing` runs if no part of a reply arrives.
   */
  private reply(turns: Turn[], hooks?: Record<"before" | "onNothing", () => Promise<void>>): void {
    const { server, picker, notices } = this.parts;
    const { chat } = this;
    const replaced = chat.thread.findLast(({ id }) => !turns.some((turn) => turn.id === id));
    const reply = new Reply(chat, turns);
    const receive = async () => {
      const before = hooks?.before();
      this.transcript.show(turns, chat.saved.turns);
      const view = this.transcript.begin(reply.answer);
      await before;
      const problem = await reply.receive(server, picker, view).catch((error) => explain(error, turns));
      // If the user has left the conversation, an unanswered message stays in it instead of returning to the box.
      if (chat === this.chat && !reply.received) await hooks?.onNothing();
      if (chat !== this.chat) return;
      this.replying = undefined;
      this.show();
      if (problem) notices.showProblem(...problem);
      if (!reply.received) return;
      // Screen readers are given the reply once it is complete. They would stutter if it grew token by token.
      this.announcement.textContent = reply.answer.content || "The reply is empty";
      if (replaced) {
        notices.offer("The earlier version was replaced. The arrows lead back to it.", "Undo", () =>
          this.choose(replaced.id),
        );
      }
    };
    notices.clear();
    this.announcement.textContent = "Waiting for the reply";
    this.replying = { reply, ended: receive() };
    this.show();
  }
}

/** The turns from the start of a conversation up to and including the one with this id. */
function upTo({ saved }: OpenChat, id: string): Turn[] {
  const thread = threadOf(saved.turns, id);
  return thread.slice(0, thread.findIndex((turn) => turn.id === id) + 1);
}
