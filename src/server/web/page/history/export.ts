import type { Attachment } from "../chat/attachments.ts";
import { messagesOf, type Turn } from "../chat/turns.ts";
import { otherThreads, threadOf } from "../chat/versions.ts";
import { element } from "../dom.ts";
import { type SavedChat, titleOf } from "./saved-chat.ts";

/**
 * Downloads a conversation as the body of a chat completion request, so that a program can continue it. It names the model
 * of the last reply or, before there is one, the model that is `picked`.
 */
export function exportJson(chat: SavedChat, picked?: string): void {
  const { settings, turns, chosen } = chat;
  const thread = threadOf(turns, chosen);
  const others = otherThreads(turns, thread).map(({ from, turns }) => ({
    from: from + (settings.system ? 1 : 0),
    messages: messagesOf(turns, { ...settings, system: "" }),
  }));
  const body = {
    title: titleOf(chat),
    model: thread.findLast((turn) => turn.role === "assistant")?.model ?? picked,
    ...settings.sampling,
    messages: messagesOf(thread, settings),
    other_versions: others.length > 0 ? others : undefined,
  };
  download(`${body.title}.json`, JSON.stringify(body, null, 2));
}

export function exportMarkdown(chat: SavedChat): void {
  const { settings, turns, chosen } = chat;
  const thread = threadOf(turns, chosen);
  const blocks = [
    `# ${titleOf(chat)}`,
    ...(settings.system ? ["## System prompt", settings.system] : []),
    ...thread.flatMap(section),
    ...otherThreads(turns, thread).flatMap(({ from, turns }) => [
      `# Another version, from turn ${from + 1}`,
      ...turns.flatMap(section),
    ]),
  ];
  download(`${titleOf(chat)}.md`, `${blocks.join("\n\n")}\n`);
}

function section(turn: Turn): string[] {
  if (turn.role === "user") return ["## You", ...turn.attachments.flatMap(attached), turn.text];
  const { model, reasoning, content, interruption } = turn;
  return [
    `## ${model}`,
    ...(reasoning.trim() ? ["<details><summary>Reasoning</summary>", reasoning, "</details>"] : []),
    content,
    ...(interruption ? [`(${interruption})`] : []),
  ];
}

function attached({ kind, name, content }: Attachment): string[] {
  if (kind !== "text") return [`Attached: ${name}`];
  const longest = (content.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return [`Attached: ${name}`, `${fence}\n${content}\n${fence}`];
}

function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
