import { del, get, promisifyRequest, values } from "idb-keyval";
import { type Change, changed, type SavedChat, type StoredChat, upgraded } from "./saved-chat.ts";
import { openTable } from "./table.ts";
import type { Unsaved } from "./unsaved.ts";

/** Changes that are not stored yet. They apply to `base` if the store has no such conversation. */
interface Pending {
  base?: SavedChat;
  changes: Change[];
}

/**
 * Stores conversations in IndexedDB, and tells the browser's other tabs of each change. Changes that the browser
 * refuses to store are kept in memory, so they can still be read until the tab closes.
 */
export class ChatStore {
  private readonly table = openTable("engine", "chats");
  private readonly tabs = new BroadcastChannel("engine-chats");
  private readonly pending = new Map<string, Pending>();

  constructor(private readonly unsaved: Unsaved) {}

  /** Calls `listener` with the id of each conversation that another tab changes. */
  watch(listener: (id: string) => void): void {
    this.tabs.addEventListener("message", ({ data }) => listener(data));
  }

  /** All the conversations, the most recently changed first. */
  async all(): Promise<SavedChat[]> {
    const records = await values<StoredChat>(this.table).catch(() => []);
    const byId = new Map(records.map((record) => [record.id, record]));
    const ids = new Set([...byId.keys(), ...this.pending.keys()]);
    return [...ids].flatMap((id) => this.withPending(id, byId.get(id)) ?? []).sort((a, b) => b.changedAt - a.changedAt);
  }

  async get(id: string): Promise<SavedChat | undefined> {
    return this.withPending(id, await get<StoredChat>(id, this.table).catch(() => undefined));
  }

  /** Returns whether the browser stored the change. Without a `base`, a deleted conversation stays deleted. */
  change(id: string, change: Change, base?: SavedChat): Promise<boolean> {
    const earlier = this.pending.get(id);
    const changes = [...(earlier?.changes ?? []).filter((old) => !outgrows(change, old)), change];
    this.pending.set(id, { base: earlier?.base ?? base, changes });
    return this.unsaved.attempt(id, () => this.write(id));
  }

  async remove(id: string): Promise<void> {
    this.pending.delete(id);
    await this.unsaved.attempt(id, () => del(id, this.table));
    this.tabs.postMessage(id);
    // The deletion may have made room for writes that failed.
    this.unsaved.retry();
  }

  /** One transaction reads and writes, so that no other tab's change falls in between. */
  private async write(id: string): Promise<void> {
    const written = await this.table("readwrite", async (table) => {
      const record = await promisifyRequest<StoredChat | undefined>(table.get(id));
      if (record && !upgraded(record)) throw new Error("a later release of engine wrote this conversation");
      const [pending, chat] = [this.pending.get(id), this.withPending(id, record)];
      if (pending && chat) table.put(chat, id);
      await promisifyRequest(table.transaction);
      return pending?.changes ?? [];
    });
    const changes = this.pending.get(id)?.changes.filter((change) => !written.includes(change)) ?? [];
    if (changes.length > 0) this.pending.set(id, { ...this.pending.get(id), changes });
    else this.pending.delete(id);
    this.tabs.postMessage(id);
  }

  private withPending(id: string, record?: StoredChat): SavedChat | undefined {
    const { base, changes = [] } = this.pending.get(id) ?? {};
    const chat = record ? upgraded(record) : base;
    return chat && changes.reduce(changed, chat);
  }
}

/** Whether `old` holds only an earlier state of the reply in `change`. Those would pile up while writes fail. */
function outgrows(change: Change, old: Change): boolean {
  const [reply, ...others] = old.turns ?? [];
  return reply !== undefined && others.length === 0 && !old.chosen && reply.id === change.turns?.at(-1)?.id;
}
