import type { Draft, DraftStore } from "../history/draft-store.ts";
import { recall, remember } from "../tab-storage.ts";
import type { Composer } from "./composer.ts";
import { type Message, newId, type Question } from "./turns.ts";

const STORED_TAB = "engine-tab";

const NOTHING: Message = { text: "", attachments: [] };

/** Saves the unsent text and files in the message box. Each conversation has its own draft, and so has each edit. */
export class Drafts {
  private readonly tab = recall(STORED_TAB) ?? newId();
  private current = this.fresh("");
  /** Whether the user has changed the box since a draft was put in it. */
  private touched = false;

  /** `onEditing` is called when the user starts or stops editing an earlier message. */
  constructor(
    private readonly store: DraftStore,
    private readonly composer: Composer,
    private readonly onEditing: () => void,
  ) {
    remember(STORED_TAB, this.tab);
    composer.onChange = () => void this.save();
    store.watch((id) => id === this.current.id && void this.share());
  }

  /** The id of the earlier message that is being edited, if any. */
  get replaces(): string | undefined {
    return this.current.replaces;
  }

  /** Shows a conversation's latest draft, which may be an unfinished edit of an earlier message. */
  open(chat: string): Promise<void> {
    return this.load(this.fresh(chat), () => true);
  }

  /** Starts editing `question`, or resumes an unfinished edit of it. */
  edit({ id, text, attachments }: Question): Promise<void> {
    return this.load(this.fresh(this.current.chat, id, { text, attachments }), ({ replaces }) => replaces === id);
  }

  /** If a message is being edited, goes back to the conversation's own draft. The unfinished edit stays stored. */
  leaveEdit(): void {
    if (this.replaces) void this.load(this.fresh(this.current.chat), ({ replaces }) => !replaces);
  }

  /** Empties the box, or leaves the edit, and returns the draft. That stays stored until it is given to `discard`. */
  take(): Draft {
    const taken = this.current;
    if (this.replaces) this.leaveEdit();
    else this.show(this.fresh(taken.chat));
    return taken;
  }

  /** Deletes a draft. If it is the `onlyCopy` of its message in storage, it is only hidden until the next reload. */
  async discard(draft: Draft, onlyCopy = false): Promise<void> {
    if (onlyCopy) this.store.hide(draft);
    else await this.store.remove(draft);
  }

  /** Puts a message that got no reply back in the box, ahead of anything that has been typed since. */
  giveBack(message: Message, replaces?: string): Promise<void> {
    if (replaces !== undefined) this.show(this.fresh(this.current.chat, replaces));
    this.composer.restore(message);
    return this.save();
  }

  /** Moves the draft to a conversation that has just begun, and so has just been given its id. */
  async moveTo(chat: string): Promise<void> {
    const old = this.current;
    if (old.chat === chat) return;
    this.current = this.fresh(chat);
    await Promise.all([this.save(), this.store.remove(old)]);
  }

  private fresh(chat: string, replaces?: string, message = NOTHING): Draft {
    return { ...message, id: newId(), chat, replaces, tab: this.tab, changedAt: Date.now() };
  }

  /** Shows `meanwhile` until the stored draft has been read, so that no keystroke lands in the previous draft. */
  private async load(meanwhile: Draft, wanted: (draft: Draft) => boolean): Promise<void> {
    this.show(meanwhile);
    // What has been typed during the read is in the store too, and is in the box already.
    const drafts = (await this.store.of(meanwhile.chat)).filter((draft) => draft.id !== meanwhile.id && wanted(draft));
    const found = drafts.find(({ tab }) => tab === this.tab) ?? drafts[0];
    if (!found || this.current.id !== meanwhile.id) return;
    if (!this.touched) this.show(found);
    else if (!found.replaces) await Promise.all([this.giveBack(found), this.store.remove(found)]);
  }

  private show(draft: Draft): void {
    const turned = draft.replaces !== this.current.replaces;
    this.current = draft;
    this.touched = false;
    this.composer.fill(draft);
    if (turned) this.onEditing();
  }

  private save(): Promise<void> {
    const { text, attachments } = this.composer.message;
    this.touched = true;
    this.current = { ...this.current, text, attachments, tab: this.tab, changedAt: Date.now() };
    return text || attachments.length > 0 ? this.store.save(this.current) : this.store.remove(this.current);
  }

  /**
   * Shows another tab's change to the current draft. If the user has typed here too, the box is left alone, and its
   * text is saved as a separate draft.
   */
  private async share(): Promise<void> {
    const { id, chat } = this.current;
    const theirs = (await this.store.of(chat)).find((draft) => draft.id === id);
    if (this.current.id !== id) return;
    if (!this.touched) return this.show(theirs ?? this.fresh(chat));
    this.current = { ...this.current, id: newId() };
    await this.save();
  }
}
