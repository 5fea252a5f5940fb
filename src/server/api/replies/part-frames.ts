import type { ReplyEvent } from "../../chat/types.ts";
import type { Part, Transcript } from "./transcript.ts";

/** The frames of a dialect that streams a reply as numbered parts, each opened, filled and closed. */
export interface PartWriter {
  open(part: Part, index: number): string;
  extend(part: Part, index: number, text: string): string;
  /** `cutOff` marks the part in which the token limit fell. */
  close(part: Part, index: number, cutOff: boolean): string;
}

/** Adds each event to the transcript, and returns its frames. */
export function partFrames(transcript: Transcript, writer: PartWriter): (event: ReplyEvent) => string {
  const { parts } = transcript;
  return (event) => {
    if (event.type === "tokens" || event.type === "progress") return "";
    const count = parts.length;
    const previous = parts.at(-1);
    const close = (cutOff: boolean) => (previous ? writer.close(previous, count - 1, cutOff) : "");
    if (event.type === "finish") return close(event.finish.reason === "length");

    transcript.add(event);
    const part = event.type === "tool_arguments" ? transcript.calls[event.index] : parts.at(-1);
    if (!part) return "";
    const opening = parts.length > count ? close(false) + writer.open(part, count) : "";
    return event.type === "tool_call" ? opening : opening + writer.extend(part, parts.lastIndexOf(part), event.text);
  };
}
