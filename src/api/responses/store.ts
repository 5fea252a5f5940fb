import { RequestError } from "../../support/errors.ts";
import { LIMITS } from "../limits.ts";
import type { Item } from "./schema.ts";

/** What a later request can name by id: a response's whole conversation, or one item. The oldest leave first. */
export class ResponseStore {
  private readonly entries = new Map<string, { items: Item[]; size: number }>();
  private size = 0;

  save(id: string, items: Item[]): void {
    const size = JSON.stringify(items).length;
    this.entries.set(id, { items, size });
    this.size += size;
    for (const [oldest, entry] of this.entries) {
      if (this.size <= LIMITS.storedBytes && this.entries.size <= LIMITS.storedIds) break;
      this.entries.delete(oldest);
      this.size -= entry.size;
    }
  }

  recall(id: string, field: string): Item[] {
    const entry = this.entries.get(id);
    if (entry) return entry.items;
    const message = `${field} names ${id.slice(0, 100)}, which is not stored: send the whole conversation as input`;
    throw new RequestError("not_found", message, field);
  }
}
