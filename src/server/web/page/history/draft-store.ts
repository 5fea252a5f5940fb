import { delMany, getMany, promisifyRequest, set } from "idb-keyval";
import type { Attachment } from "../chat/attachments.ts";
import type { Message } from "../chat/turns.ts";
import { openTable } from "./table.ts";
import type { Unsaved } from "./unsaved.ts";

/** A message that has not been sent. */
export interface Draft extends Message {
  id: string;
  /** Its conversation's id, which is empty for one that has not begun. */
  chat: string;
  /** The id of the earlier message that it edits, if any. */
  replaces?: string;
  /** The tab that wrote it. */
  tab: string;
  changedAt: number;
}

type StoredText = Omit<Draft, "attachments"> & { version: 1 };

/** Stores drafts in IndexedDB. A draft's files are a separate record, so that a keystroke does not write them again. */
export class DraftStore {
  private readonly table = openTable("engine-drafts", "drafts");
  private readonly tabs = new BroadcastChannel("engine-drafts");
  /** The drafts that have not been written yet, by id. The value is undefined for one that was removed. */
  private readonly pending = new Map<string, Draft | undefined>();
  private readonly storedFiles = new Map<string, Attachment[]>();

  constructor(private readonly unsaved: Unsaved) {}

  /** Calls `listener` with the id of each draft that another tab changes or removes. */
  watch(listener: (id: string) => void): void {
    this.tabs.addEventListener("message", ({ data }) => listener(data));
  }

  /** A conversation's drafts, the latest first. */
  async of(chat: string): Promise<Draft[]> {
    const before = [...this.pending];
    const stored = await this.read(chat).catch(() => []);
    const byId = new Map([...stored.map((draft) => [draft.id, draft] as const), ...before, ...this.pending]);
    const drafts = [...byId.values()].flatMap((draft) => (draft?.chat === chat ? [draft] : []));
    return drafts.sort((a, b) => b.changedAt - a.changedAt);
  }

  async save(draft: Draft): Promise<void> {
    const { attachments, ...text } = draft;
    const { id, chat } = draft;
    this.pending.set(id, draft);
    await this.unsaved.attempt(id, async () => {
      const writes = [set(["text", chat, id], { ...text, version: 1 } satisfies StoredText, this.table)];
      if (this.storedFiles.get(id) !== attachments) writes.push(this.writeFiles(draft));
      await Promise.all(writes);
      this.settle(id, draft);
    });
  }

  /** Hides a draft from this tab, but leaves it in storage. */
  hide({ id }: Draft): void {
    this.pending.set(id, undefined);
    this.storedFiles.delete(id);
    this.unsaved.forget(id);
  }

  async remove(draft: Draft): Promise<void> {
    const { id, chat } = draft;
    this.hide(draft);
    const keys = ["text", "files"].map((part) => [part, chat, id]);
    const removed = await this.unsaved.attempt(id, () => delMany(keys, this.table));
    // A failure to remove a draft loses no text, so the user is not warned of it.
    if (removed) this.settle(id, undefined);
    else this.unsaved.forget(id);
  }

  private async writeFiles({ id, chat, attachments }: Draft): Promise<void> {
    this.storedFiles.set(id, attachments);
    await set(["files", chat, id], attachments, this.table).catch((error) => {
      this.storedFiles.delete(id);
      throw error;
    });
  }

  private settle(id: string, draft?: Draft): void {
    if (this.pending.get(id) === draft) this.pending.delete(id);
    this.tabs.postMessage(id);
  }

  private async read(chat: string): Promise<Draft[]> {
    // IndexedDB sorts an array after every string, so this range covers all the ids of the conversation's drafts.
    const range = IDBKeyRange.bound(["text", chat], ["text", chat, []]);
    const records = await this.table("readonly", (table) => promisifyRequest<StoredText[]>(table.getAll(range)));
    const texts = records.filter(({ version }) => version === 1);
    const keys = texts.map(({ id }) => ["files", chat, id]);
    const files = await getMany<Attachment[] | undefined>(keys, this.table);
    return texts.map((text, index) => ({ ...text, attachments: files[index] ?? [] }));
  }
}
