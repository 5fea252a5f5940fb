import { messagesOf, type SavedChat } from "../chat/turns.ts";
import { element } from "../dom.ts";

/** Downloads a conversation as the body of a chat completion, so that a program can take it up. */
export function exportJson(chat: SavedChat): void {
  const body = { title: chat.title, ...chat.settings.sampling, messages: messagesOf(chat.turns, chat.settings) };
  download(`${chat.title}.json`, JSON.stringify(body, null, 2));
}

export function exportMarkdown({ title, settings, turns }: SavedChat): void {
  const sections = turns.map((turn) =>
    turn.role === "user"
      ? ["## You", ...turn.attachments.map(({ name }) => `Attached: ${name}`), turn.text]
      : [`## ${turn.model}`, turn.content],
  );
  const opening = settings.system ? ["## System prompt", settings.system] : [];
  download(`${title}.md`, `${[`# ${title}`, ...opening, ...sections.flat()].join("\n\n")}\n`);
}

function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
