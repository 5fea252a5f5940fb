import { createStore, del, get, set, values } from "idb-keyval";
import { messageOf } from "../../../support/errors.ts";
import type { SavedChat } from "../chat/turns.ts";

/** The conversations that this browser keeps, in IndexedDB. Its other tabs hear of each change. */
export class ChatStore {
  private readonly table = createStore("engine", "chats");
  private readonly tabs = new BroadcastChannel("engine-chats");

  constructor(private readonly onProblem: (problem: string) => void) {}

  /** Calls `listener` with the id of each conversation that another tab changes. */
  watch(listener: (id: string) => void): void {
    this.tabs.addEventListener("message", ({ data }) => listener(data));
  }

  /** The latest first. */
  async all(): Promise<SavedChat[]> {
    const chats = (await this.attempt(() => values<SavedChat>(this.table))) ?? [];
    return chats.filter(({ version }) => version === 1).sort((a, b) => b.changedAt - a.changedAt);
  }

  async get(id: string): Promise<SavedChat | undefined> {
    const chat = await this.attempt(() => get<SavedChat>(id, this.table));
    return chat?.version === 1 ? chat : undefined;
  }

  async save(chat: SavedChat): Promise<void> {
    await this.attempt(() => set(chat.id, chat, this.table));
    this.tabs.postMessage(chat.id);
  }

  async remove(id: string): Promise<void> {
    await this.attempt(() => del(id, this.table));
    this.tabs.postMessage(id);
  }

  /** Site data may be blocked or full, and the chat goes on without it. */
  private async attempt<Result>(use: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await use();
    } catch (error) {
      this.onProblem(`this browser does not keep the conversation: ${messageOf(error)}`);
      return undefined;
    }
  }
}
