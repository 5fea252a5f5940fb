import { type Change, changed, type SavedChat } from "../history/saved-chat.ts";
import type { ChatStore } from "../history/store.ts";
import type { Turn } from "./turns.ts";
import { threadOf } from "./versions.ts";

/** One tab's copy of a conversation. The store gets only changes, so that no other tab's work is overwritten. */
export class OpenChat {
  /** It is `new` until first stored. `deleted` means that another tab deleted it, so only this copy is left. */
  state: "new" | "kept" | "deleted" = "new";
  /** The value of `chosen` that the store last held. It reveals when another tab has chosen a different version. */
  private storedChoice?: string;

  constructor(
    public saved: SavedChat,
    private readonly store: ChatStore,
  ) {}

  /** The turns that are shown, which are one version of each. */
  get thread(): Turn[] {
    return threadOf(this.saved.turns, this.saved.chosen);
  }

  /** Returns whether the browser stored the change. Without a `base`, a deleted conversation stays deleted. */
  change(change: Change, base?: SavedChat): Promise<boolean> {
    this.saved = changed(this.saved, change);
    this.storedChoice = change.chosen ?? this.storedChoice;
    return this.store.change(this.saved.id, change, base);
  }

  /** Stores something that the user wrote. Unlike `change`, this creates a new or deleted conversation in the store. */
  write(change: Change): Promise<boolean> {
    this.state = "kept";
    return this.change(change, this.saved);
  }

  /** Reads the changes that other tabs have made. If `follows` is set, it also shows the versions that they chose. */
  async refresh(follows: boolean): Promise<void> {
    const stored = await this.store.get(this.saved.id);
    if (!stored) {
      if (this.state === "kept") this.state = "deleted";
      return;
    }
    const { state, saved: own } = this;
    const chosen = follows && stored.chosen !== this.storedChoice ? stored.chosen : own.chosen;
    this.state = "kept";
    this.storedChoice = stored.chosen;
    this.saved = { ...stored, chosen };
    // Another tab has undone the deletion, but its copy lacks the turns that were added here in the meantime.
    if (state === "deleted") await this.change({ turns: own.turns });
  }
}
