import { RequestError } from "../../../common/support/errors.ts";
import { LIMITS } from "../limits.ts";
import type { Item } from "./schema.ts";

/** What a later request can name by id: a response's whole conversation, or one item. The oldest leave first. */
export class ResponseStore {
  private readonly entries = new Map<string, { items: Item[]; response?: object; size: number }>();
  private size = 0;

  save(id: string, items: Item[], response?: object): void {
    const size = JSON.stringify(items).length + (response ? JSON.stringify(response).length : 0);
    this.entries.set(id, { items, response, size });
    this.size += size;
    for (const oldest of this.entries.keys()) {
      if (this.size <= LIMITS.storedBytes && this.entries.size <= LIMITS.storedIds) break;
      this.forget(oldest);
    }
  }

  response(id: string): object {
    const response = this.entries.get(id)?.response;
    if (response) return response;
    throw new RequestError("not_found", `the response ${id.slice(0, 100)} is not stored`);
  }

  forget(id: string): void {
    this.size -= this.entries.get(id)?.size ?? 0;
    this.entries.delete(id);
  }

  recall(id: string, field: string): Item[] {
    const entry = this.entries.get(id);
    if (entry) return entry.items;
    const message = `${field} names ${id.slice(0, 100)}, which is not stored: send the whole conversation as input`;
    throw new RequestError("not_found", message, field);
  }
}
