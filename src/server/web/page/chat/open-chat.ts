import { type Change, changed, type SavedChat } from "../history/saved-chat.ts";
import type { ChatStore } from "../history/store.ts";
import type { Turn } from "./turns.ts";
import { threadOf } from "./versions.ts";

/** One tab's view of a conversation. The store gets its changes, and never this copy in place of its own. */
export class OpenChat {
  /** `new` until it is first stored. A `deleted` one was deleted in another tab, and lives on in this copy alone. */
  state: "new" | "kept" | "deleted" = "new";
  /** The choice of versions that the store last held, to tell when another tab makes one. */
  private storedChoice?: string;

  constructor(
    public saved: SavedChat,
    private readonly store: ChatStore,
  ) {}

  /** The turns that show. */
  get thread(): Turn[] {
    return threadOf(this.saved.turns, this.saved.chosen);
  }

  /** Says whether the browser took the change. A deleted conversation stays deleted. */
  change(change: Change): Promise<boolean> {
    return this.apply(change);
  }

  /** The same for what a person wrote, which begins a new conversation and brings back a deleted one. */
  write(change: Change): Promise<boolean> {
    this.state = "kept";
    return this.apply(change, this.saved);
  }

  /** Takes in what other tabs have done. If it `follows`, that includes their choice of versions. */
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
    // The deletion was undone, with a copy that lacks what has been written here since.
    if (state === "deleted") await this.apply({ turns: own.turns });
  }

  private apply(change: Change, base?: SavedChat): Promise<boolean> {
    this.saved = changed(this.saved, change);
    this.storedChoice = change.chosen ?? this.storedChoice;
    return this.store.change(this.saved.id, change, base);
  }
}
