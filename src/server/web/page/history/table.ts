import { createStore, type UseStore } from "idb-keyval";

/** A table in IndexedDB. With site data blocked, opening it throws at once, and here that is a rejection like any other. */
export function openTable(database: string, name: string): UseStore {
  const table = createStore(database, name);
  return async (mode, use) => table(mode, use);
}
