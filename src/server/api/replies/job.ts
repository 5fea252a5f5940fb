import type { RequestError } from "../../../common/support/errors.ts";
import type { Reply, ReplyEvent, ReplyRequest } from "../../chat/types.ts";
import type { Lease } from "../../serving/service.ts";
import type { Outcome, Transcript } from "./transcript.ts";

export type OneOrMore<Item> = [Item, ...Item[]];

/** What a dialect asks for, and how it formats the answer. */
export interface Job {
  model?: string;
  requests: ReplyRequest[];
  /** Replies to each request. Choices are numbered request by request. */
  copies?: number;
  /** Present when the client asked for a stream. */
  writer?: StreamWriter;
  whole(choices: OneOrMore<Choice>, accepted: Accepted): object;
}

/** A job whose every choice is queued. */
export interface Accepted {
  lease: Lease;
  replies: Reply[];
}

export interface Choice extends Outcome {
  transcript: Transcript;
}

/** Formats a stream. Each function returns the frames to send, which may be none. */
export interface StreamWriter {
  /** By default that of server-sent events. */
  contentType?: string;
  begin(accepted: Accepted): Frames;
  /** Keeps a silent stream alive. Like `fail`, it may come before `begin`, while a model loads. */
  heartbeat(): string;
  /** The last frames of a stream that failed. */
  fail(error: RequestError): string;
  /** Whether clients understand this refusal only inside a stream, rather than as a status. */
  refusesInStream?(error: RequestError): boolean;
}

/** The frames of an accepted job. */
export interface Frames {
  opening?: string;
  event(event: ReplyEvent, choice: number): string;
  closing(outcomes: OneOrMore<Outcome>): string;
}

/** An identifier such as `chatcmpl-…`. */
export function newId(prefix: string): string {
  return prefix + crypto.randomUUID().replaceAll("-", "");
}

export function unixTime(): number {
  return Math.floor(Date.now() / 1000);
}
