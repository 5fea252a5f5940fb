import { type Answer, type Place, type Question, type Settings, type Turn, UNFINISHED } from "../chat/turns.ts";
import { threadOf } from "../chat/versions.ts";

/** A conversation as the browser keeps it. */
export interface SavedChat {
  version: 2;
  id: string;
  /** This is empty until the user names the conversation. */
  title: string;
  changedAt: number;
  settings: Settings;
  /** Every version of every turn, oldest first. */
  turns: Turn[];
  /** The id of a turn. The versions that are shown are those on the path through it. */
  chosen?: string;
}

/** Version 1 held one version of each turn, in their order. */
type FirstFormat = Omit<SavedChat, "version" | "turns" | "chosen"> & {
  version: 1;
  turns: (Omit<Question, keyof Place> | Omit<Answer, keyof Place>)[];
};

export type StoredChat = SavedChat | FirstFormat;

/** One tab's change to a conversation. It is applied to the stored copy, which other tabs may have changed too. */
export interface Change {
  title?: string;
  settings?: Partial<Settings>;
  /** Turns to add. A turn that is already stored is replaced only if it is an unfinished reply that has grown. */
  turns?: Turn[];
  /** The id of a message that went back to the box. It is removed, unless another tab has added a turn after it. */
  withdrawn?: string;
  chosen?: string;
}

export function emptyChat(id: string, settings: Settings = { system: "", sampling: {} }): SavedChat {
  return { version: 2, id, title: "", changedAt: Date.now(), settings, turns: [] };
}

/** Converts a stored record to the current format. Returns undefined for one that a later release wrote. */
export function upgraded(stored: StoredChat): SavedChat | undefined {
  if (stored.version !== 1) return stored.version === 2 ? stored : undefined;
  // A turn's id is its index, so that two tabs that convert the same record agree on the ids.
  const turns = stored.turns.map((turn, index) => ({
    ...turn,
    id: `${index}`,
    follows: index > 0 ? `${index - 1}` : undefined,
  }));
  return { ...stored, version: 2, turns };
}

export function changed(chat: SavedChat, change: Change): SavedChat {
  const turns = new Map(chat.turns.map((turn) => [turn.id, turn]));
  for (const turn of change.turns ?? []) if (supersedes(turn, turns.get(turn.id))) turns.set(turn.id, turn);
  const { withdrawn } = change;
  if (withdrawn && !chat.turns.some(({ follows }) => follows === withdrawn)) turns.delete(withdrawn);
  return {
    ...chat,
    title: change.title ?? chat.title,
    changedAt: change.turns ? Date.now() : chat.changedAt,
    settings: { ...chat.settings, ...change.settings },
    turns: [...turns.values()],
    chosen: change.chosen ?? chat.chosen,
  };
}

/** The name that the user gave a conversation, or else the beginning of its first message. */
export function titleOf({ title, turns, chosen }: SavedChat): string {
  const [first] = threadOf(turns, chosen);
  const opening = first?.role === "user" ? first.text.trim() || first.attachments[0]?.name : undefined;
  return title || [...(opening ?? "Untitled").slice(0, 1000).replace(/\s+/g, " ")].slice(0, 60).join("");
}

function supersedes(turn: Turn, kept?: Turn): boolean {
  if (!kept) return true;
  if (turn.role === "user" || kept.role === "user" || kept.interruption !== UNFINISHED) return false;
  return turn.content.length >= kept.content.length && turn.reasoning.length >= kept.reasoning.length;
}
