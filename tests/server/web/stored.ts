import type { Tab } from "./browser.ts";

/** A record as the page of the first release stored it. */
export { default as versionOne } from "./chat-v1.json";

/** Runs `put` or `getAll` on the page's table of conversations. The page must have opened it. */
function useTable({ page }: Tab, record?: { id: string }) {
  return page.evaluate(async (record) => {
    const result = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await result(indexedDB.open("engine"));
    const table = database.transaction("chats", "readwrite").objectStore("chats");
    if (record) table.put(record, record.id);
    return result(table.getAll());
  }, record);
}

export const records = (tab: Tab) => useTable(tab);

/** Stores a record behind the page's back, and opens it. */
export async function seed(tab: Tab, record: { id: string }): Promise<void> {
  await useTable(tab, record);
  await tab.page.evaluate((id) => location.assign(`#${id}`), record.id);
}

/** Has every write to IndexedDB fail as it does on a full disk, or work again. */
export function setFull({ page }: Tab, full: boolean): Promise<void> {
  return page.evaluate((full) => {
    const { prototype } = IDBObjectStore;
    globalThis.realPut ??= prototype.put;
    const refuse = () => {
      throw new DOMException("", "QuotaExceededError");
    };
    prototype.put = full ? refuse : globalThis.realPut;
  }, full);
}
