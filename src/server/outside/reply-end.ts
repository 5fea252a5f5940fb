import { createParser } from "eventsource-parser";
import { isObject, type JsonObject } from "../../common/support/json.ts";
import { parsedEvent } from "./event-json.ts";
import type { OutsideServer } from "./server.ts";
import type { Upstream } from "./spec.ts";

/** The finish reasons by which servers say that they have given a reply up. */
const GIVEN_UP = ["error", "abort"];

/** The last events of Anthropic's dialect and of the Responses API. */
const LAST_EVENT = /^(message_stop|response\.(completed|incomplete|failed))$/;

const UNFINISHED = "a reply that breaks off with no finish reason";

/** Follows the events of an outside server's reply, to tell one that has finished from one that only stops. */
export class ReplyEnd {
  /** For each choice that has begun, whether it has finished. */
  private readonly choices = new Map<unknown, boolean>();
  private failure?: string;
  private counted = false;

  /** What the server has sent in place of a whole reply, if its stream ends here. */
  get fault(): string | undefined {
    const isWhole = this.choices.size > 0 && [...this.choices.values()].every(Boolean);
    return this.failure ?? (isWhole ? undefined : UNFINISHED);
  }

  read(event: unknown): void {
    if (!isObject(event)) return;
    this.failure ??= failureIn(event);
    this.counted = isObject(event.usage);
    for (const { index, finish_reason } of choicesOf(event)) this.note(index, Boolean(finish_reason));
    // llama-server's own routes have no choices.
    if (typeof event.stop === "boolean") this.note(event.index, event.stop);
    if (typeof event.type === "string" && LAST_EVENT.test(event.type)) this.note(0, true);
  }

  /**
   * Takes a `[DONE]`. By itself that proves nothing, since ZINC sends it when a prompt fails. But ryzenai-server may
   * end a whole reply with only its usage and this.
   */
  readDone(): void {
    if (this.counted) for (const index of this.choices.keys()) this.note(index, true);
  }

  private note(index: unknown, finished: boolean): void {
    if (!this.choices.get(index ?? 0)) this.choices.set(index ?? 0, finished);
  }
}

/** What is wrong with a reply that came in one piece. A server that never writes a finish reason is believed. */
export function faultOfWhole(reply: unknown): string | undefined {
  if (reply === undefined) return "a reply that is not JSON";
  if (!isObject(reply)) return undefined;
  const isCut = choicesOf(reply).some(({ finish_reason }) => finish_reason === null || finish_reason === "");
  return failureIn(reply) ?? (isCut ? UNFINISHED : undefined);
}

/** The error that a reply or an event reports, whatever its status was. */
export function failureIn(event: JsonObject): string | undefined {
  if (event.error) return `the error ${JSON.stringify(event.error).slice(0, 500)}`;
  const reason = choicesOf(event).find(({ finish_reason }) => GIVEN_UP.includes(`${finish_reason}`))?.finish_reason;
  return reason ? `a reply that it gave up, with the finish reason ${reason}` : undefined;
}

function choicesOf({ choices }: JsonObject): JsonObject[] {
  return Array.isArray(choices) ? choices.filter(isObject) : [];
}

/**
 * Passes on a reply's stream byte for byte, and throws if it does not finish. Half a line is held back, and so is a
 * `[DONE]` that comes too soon, since a client would not read the error after either.
 */
export async function* checkedReply(server: OutsideServer, body: Upstream["body"]): AsyncGenerator<Uint8Array> {
  const end = new ReplyEnd();
  const parser = createParser({ onEvent: ({ data }) => end.read(parsedEvent(data)) });
  const decoder = new TextDecoder();
  let held: Uint8Array[] = [];

  function* pass(lines: Buffer, isLast: boolean): Generator<Uint8Array> {
    const done = lines.toString("latin1").search(/^data: ?\[DONE\]/m);
    const events = done < 0 ? lines : lines.subarray(0, done);
    const isOver = isLast || done >= 0;
    parser.feed(decoder.decode(events, { stream: true }) + (isOver ? "\n\n" : ""));
    if (done >= 0) end.readDone();
    const fault = isOver && end.fault;
    if (!fault) return yield lines;
    if (!isLast) yield events;
    throw server.garbled(fault);
  }

  for await (const bytes of body) {
    const whole = Math.max(bytes.lastIndexOf(0x0a), bytes.lastIndexOf(0x0d)) + 1;
    if (whole > 0) {
      yield* pass(Buffer.concat([...held, bytes.subarray(0, whole)]), false);
      held = [];
    }
    held.push(bytes.subarray(whole));
  }
  yield* pass(Buffer.concat(held), true);
}
