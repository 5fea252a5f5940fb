import type { Attachment } from "./attachments.ts";
import type { Timings } from "./stream.ts";

export interface Question {
  role: "user";
  text: string;
  attachments: Attachment[];
}

export interface Answer {
  role: "assistant";
  model: string;
  content: string;
  reasoning: string;
  route?: Record<string, string>;
  timings?: Timings;
  /** Why it ended early, if it did. */
  interruption?: string;
}

export type Turn = Question | Answer;

export interface Settings {
  system: string;
  /** Fields of a chat completion. */
  sampling: Record<string, number>;
}

/** A conversation as the browser keeps it. */
export interface SavedChat {
  version: 1;
  id: string;
  title: string;
  changedAt: number;
  settings: Settings;
  turns: Turn[];
}

export function newChat(settings: Settings = { system: "", sampling: {} }): SavedChat {
  // `randomUUID` is missing on a page that came over plain HTTP from another machine.
  const id = [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
  return { version: 1, id, title: "", changedAt: Date.now(), settings, turns: [] };
}

export function titleOf({ text, attachments }: Question): string {
  return [...(text.trim() || attachments[0]?.name || "").replace(/\s+/g, " ")].slice(0, 60).join("");
}

/** The turns as the messages of a chat completion. */
export function messagesOf(turns: Turn[], { system }: Settings): object[] {
  const messages = turns.map((turn) => {
    if (turn.role === "assistant") return { role: turn.role, content: turn.content, reasoning_content: turn.reasoning };
    const parts = [...turn.attachments.map(partOf), { type: "text", text: turn.text }];
    return { role: turn.role, content: parts.length > 1 ? parts : turn.text };
  });
  return system ? [{ role: "system", content: system }, ...messages] : messages;
}

function partOf({ kind, name, content }: Attachment): object {
  if (kind === "image") return { type: "image_url", image_url: { url: content } };
  if (kind === "pdf") return { type: "file", file: { filename: name, file_data: content } };
  return { type: "text", text: `[File: ${name}]\n${content}` };
}
