import type { Conversation } from "../chat/conversation.ts";
import type { SavedChat } from "../chat/turns.ts";
import { button, element, find } from "../dom.ts";
import { exportJson, exportMarkdown } from "./export.ts";
import type { ChatStore } from "./store.ts";

/** The kept conversations, to open, rename, export or delete. */
export class ChatList {
  private readonly dialog = find("chats-dialog", HTMLDialogElement);
  private readonly list = find("chats", HTMLElement);

  constructor(
    private readonly store: ChatStore,
    private readonly conversation: Conversation,
  ) {}

  start(): void {
    find("show-chats", HTMLButtonElement).onclick = async () => {
      const chats = await this.store.all();
      this.list.replaceChildren(...chats.map((chat) => this.show(element("li"), chat)));
      this.dialog.showModal();
    };
  }

  private show(row: HTMLElement, chat: SavedChat): HTMLElement {
    const action = (label: string, act: () => unknown) =>
      button(label, act, { className: "quiet", ariaLabel: `${label}: ${chat.title}` });
    const link = element("a", { href: `#${chat.id}`, onclick: () => this.dialog.close() }, [chat.title]);
    row.replaceChildren(
      element("div", {}, [link, element("small", {}, [new Date(chat.changedAt).toLocaleString()])]),
      action("Rename", () => this.rename(row, chat)),
      action("Markdown", () => exportMarkdown(chat)),
      action("JSON", () => exportJson(chat)),
      action("Delete", () => this.remove(row, chat)),
    );
    return row;
  }

  private rename(row: HTMLElement, chat: SavedChat): void {
    const field = element("input", { value: chat.title, ariaLabel: "Name", maxLength: 200 });
    const onsubmit = async (event: Event) => {
      event.preventDefault();
      // A reply may have ended since the list was drawn.
      const renamed = { ...((await this.store.get(chat.id)) ?? chat), title: field.value.trim() || chat.title };
      this.conversation.renamed(renamed);
      await this.store.save(renamed);
      this.show(row, renamed).querySelector("a")?.focus();
    };
    row.replaceChildren(element("form", { onsubmit }, [field, element("button", {}, ["Save"])]));
    field.select();
    field.focus();
  }

  private async remove(row: HTMLElement, listed: SavedChat): Promise<void> {
    await this.conversation.leave(listed.id);
    const chat = (await this.store.get(listed.id)) ?? listed;
    await this.store.remove(chat.id);
    const undo = button("Undo", async () => {
      await this.store.save(chat);
      this.show(row, chat).querySelector("a")?.focus();
    });
    row.replaceChildren(element("div", {}, [`Deleted: ${chat.title}`]), undo);
    undo.focus();
  }
}
