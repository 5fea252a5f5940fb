import type { Attachment } from "./attachments.ts";
import type { Timings } from "./stream.ts";

/** The contents of the message box. */
export interface Message {
  text: string;
  attachments: Attachment[];
}

/** A turn's place in its conversation. Turns that follow the same one are versions of each other. */
export interface Place {
  id: string;
  follows?: string;
}

export interface Question extends Message, Place {
  role: "user";
}

export interface Answer extends Place {
  role: "assistant";
  model: string;
  content: string;
  reasoning: string;
  route?: Record<string, string>;
  timings?: Timings;
  /** What the server left out of the request, such as an earlier image that this model cannot see. */
  warnings?: string[];
  /** Why it ended early, if it did. */
  interruption?: string;
}

export type Turn = Question | Answer;

export interface Settings {
  system: string;
  /** Fields of a chat completion. */
  sampling: Record<string, number>;
}

/** The `interruption` that a reply is saved with while it is being written. It remains if the tab closes first. */
export const UNFINISHED = "Unfinished";

export function newId(): string {
  // `randomUUID` is missing on a page that came over plain HTTP from another machine.
  return [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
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
