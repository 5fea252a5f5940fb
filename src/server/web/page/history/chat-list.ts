import type { Conversation } from "../chat/conversation.ts";
import { button, element, find } from "../dom.ts";
import type { ModelPicker } from "../models/model-picker.ts";
import type { DraftStore } from "./draft-store.ts";
import { exportJson, exportMarkdown } from "./export.ts";
import { type SavedChat, titleOf } from "./saved-chat.ts";
import type { ChatStore } from "./store.ts";

/** The dialog in which the user opens, renames, exports or deletes saved conversations. */
export class ChatList {
  private readonly dialog = find("chats-dialog", HTMLDialogElement);
  private readonly list = find("chats", HTMLElement);

  constructor(
    private readonly store: ChatStore,
    private readonly drafts: DraftStore,
    private readonly conversation: Conversation,
    private readonly picker: ModelPicker,
  ) {
    find("show-chats", HTMLButtonElement).onclick = async () => {
      const chats = await this.store.all();
      this.list.replaceChildren(...chats.map((chat) => this.show(element("li"), chat)));
      this.dialog.showModal();
    };
  }

  private show(row: HTMLElement, chat: SavedChat): HTMLElement {
    const title = titleOf(chat);
    const action = (label: string, act: () => unknown) =>
      button(label, act, { className: "quiet", ariaLabel: `${label}: ${title}` });
    const link = element("a", { href: `#${chat.id}`, onclick: () => this.dialog.close() }, [title]);
    row.replaceChildren(
      element("div", {}, [link, element("small", {}, [new Date(chat.changedAt).toLocaleString()])]),
      action("Rename", () => this.rename(row, chat)),
      action("Markdown", async () => exportMarkdown(await this.latest(chat))),
      action("JSON", async () => exportJson(await this.latest(chat), this.picker.current)),
      action("Delete", () => this.remove(row, chat)),
    );
    return row;
  }

  /** Reads a conversation again, since a reply may have grown after the list was drawn. */
  private async latest(listed: SavedChat): Promise<SavedChat> {
    this.conversation.flush();
    return (await this.store.get(listed.id)) ?? listed;
  }

  private rename(row: HTMLElement, chat: SavedChat): void {
    const field = element("input", { value: titleOf(chat), ariaLabel: "Name", maxLength: 200 });
    const onsubmit = async (event: Event) => {
      event.preventDefault();
      await this.store.change(chat.id, { title: field.value.trim() || chat.title });
      this.show(row, await this.latest(chat))
        .querySelector("a")
        ?.focus();
    };
    row.replaceChildren(element("form", { onsubmit }, [field, element("button", {}, ["Save"])]));
    field.select();
    field.focus();
  }

  private async remove(row: HTMLElement, listed: SavedChat): Promise<void> {
    const { id } = listed;
    this.conversation.leave(id);
    const [chat, drafts] = await Promise.all([this.latest(listed), this.drafts.of(id)]);
    await Promise.all([this.store.remove(id), ...drafts.map((draft) => this.drafts.remove(draft))]);
    const undo = button("Undo", async () => {
      await Promise.all([this.store.change(id, {}, chat), ...drafts.map((draft) => this.drafts.save(draft))]);
      this.show(row, chat).querySelector("a")?.focus();
    });
    row.replaceChildren(element("div", {}, [`Deleted: ${titleOf(chat)}`]), undo);
    undo.focus();
  }
}
