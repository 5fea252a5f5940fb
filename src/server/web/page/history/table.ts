import { createStore, type UseStore } from "idb-keyval";

/** Opens a table in IndexedDB. If site data is blocked, using it throws at once, so that is turned into a rejection. */
export function openTable(database: string, name: string): UseStore {
  const table = createStore(database, name);
  return async (mode, use) => table(mode, use);
}
