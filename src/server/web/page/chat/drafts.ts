import type { Draft, DraftStore } from "../history/draft-store.ts";
import { recall, remember } from "../tab-storage.ts";
import type { Composer } from "./composer.ts";
import { type Message, newId, type Question } from "./turns.ts";

const STORED_TAB = "engine-tab";

const NOTHING: Message = { text: "", attachments: [] };

/** Keeps what is in the box. Each conversation has its own draft, and so has each edit of a message. */
export class Drafts {
  private readonly tab = recall(STORED_TAB) ?? newId();
  private current = this.fresh("");
  /** Whether the person has changed the box since it was filled. */
  private touched = false;

  /** `onEditing` is called when the box turns to an edit or from one. */
  constructor(
    private readonly store: DraftStore,
    private readonly composer: Composer,
    private readonly onEditing: () => void,
  ) {
    remember(STORED_TAB, this.tab);
    composer.onChange = () => void this.save();
    store.watch((id) => id === this.current.id && void this.share());
  }

  /** The id of the message that the box holds an edit of. */
  get replaces(): string | undefined {
    return this.current.replaces;
  }

  /** Turns to a conversation's draft. If an edit was the last to be written, that is resumed. */
  open(chat: string): Promise<void> {
    return this.load(this.fresh(chat), () => true);
  }

  /** Turns to an edit of `question`, which begins as it was left, if it was. */
  edit({ id, text, attachments }: Question): Promise<void> {
    return this.load(this.fresh(this.current.chat, id, { text, attachments }), ({ replaces }) => replaces === id);
  }

  /** Turns from an edit, if there is one, back to the conversation's draft. What the edit holds stays stored. */
  leaveEdit(): void {
    if (this.replaces) void this.load(this.fresh(this.current.chat), ({ replaces }) => !replaces);
  }

  /** Empties the box, or leaves the edit. What the box held stays stored until it is given to `discard`. */
  take(): Draft {
    const taken = this.current;
    if (this.replaces) this.leaveEdit();
    else this.show(this.fresh(taken.chat));
    return taken;
  }

  /** One that is the `onlyCopy` in the browser's storage is only hidden from this tab, and so is there after a reload. */
  async discard(draft: Draft, onlyCopy = false): Promise<void> {
    if (onlyCopy) this.store.hide(draft);
    else await this.store.remove(draft);
  }

  /** Puts back a message that got no reply, before whatever has been written since. */
  giveBack(message: Message, replaces?: string): Promise<void> {
    if (replaces !== undefined) this.show(this.fresh(this.current.chat, replaces));
    this.composer.restore(message);
    return this.save();
  }

  /** For a conversation that has just begun, and so has an id. */
  async moveTo(chat: string): Promise<void> {
    const old = this.current;
    if (old.chat === chat) return;
    this.current = this.fresh(chat);
    await Promise.all([this.save(), this.store.remove(old)]);
  }

  private fresh(chat: string, replaces?: string, message = NOTHING): Draft {
    return { ...message, id: newId(), chat, replaces, tab: this.tab, changedAt: Date.now() };
  }

  /** Shows `meanwhile` at once, so that no keystroke lands in the draft that is being left. */
  private async load(meanwhile: Draft, wanted: (draft: Draft) => boolean): Promise<void> {
    this.show(meanwhile);
    const drafts = (await this.store.of(meanwhile.chat)).filter(wanted);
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

  /** Another tab has changed the draft that this one shows. The box follows it, unless it was written in here too. */
  private async share(): Promise<void> {
    const { id, chat } = this.current;
    const theirs = (await this.store.of(chat)).find((draft) => draft.id === id);
    if (this.current.id !== id) return;
    if (!this.touched) return this.show(theirs ?? this.fresh(chat));
    this.current = { ...this.current, id: newId() };
    await this.save();
  }
}
