import { LRUCache } from "lru-cache";
import { RequestError } from "../../../common/support/errors.ts";
import { LIMITS } from "../limits.ts";
import type { Item } from "./schema.ts";

/** What a later request can name by id: a response's whole conversation, or one item. */
export class ResponseStore {
  /** Entries are read with `peek`, so the oldest is forgotten first even if it is still being read. */
  private readonly entries = new LRUCache<string, { items: Item[]; response?: object }>({
    max: LIMITS.storedIds,
    maxSize: LIMITS.storedBytes,
    sizeCalculation: (entry) => JSON.stringify(entry).length,
  });

  save(id: string, items: Item[], response?: object): void {
    this.entries.set(id, { items, response });
  }

  response(id: string): object {
    const response = this.entries.peek(id)?.response;
    if (response) return response;
    throw new RequestError("not_found", `the response ${id.slice(0, 100)} is not stored`);
  }

  forget(id: string): void {
    this.entries.delete(id);
  }

  recall(id: string, field: string): Item[] {
    const entry = this.entries.peek(id);
    if (entry) return entry.items;
    const message = `${field} names ${id.slice(0, 100)}, which is not stored: send the whole conversation as input`;
    throw new RequestError("not_found", message, field);
  }
}
