import { type Static, Type } from "@sinclair/typebox";
import parseDuration from "parse-duration";
import type { RequestError } from "../../../common/support/errors.ts";
import type { Exchange } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { oneLineJson } from "../http/event-stream.ts";
import { options } from "../http/schema.ts";

export const NDJSON = "application/x-ndjson";

export function line(value: object): string {
  return `${oneLineJson(value)}\n`;
}

export function ollamaError({ message }: RequestError) {
  return { error: message };
}

const Target = options({ model: Type.String(), keep_alive: Type.Union([Type.Number(), Type.String()]) });

/** The fields that name a model and say how long it stays. */
export const TARGET_FIELDS = Target.properties;

/**
 * Records a request's `keep_alive`, which applies once it gets its model, and returns it in seconds. A negative value
 * means for ever.
 */
export function keepAlive(exchange: Exchange, { keep_alive: given }: Static<typeof Target>): number | undefined {
  if (given === undefined) return undefined;
  const seconds = Number.isFinite(Number(given)) && given !== "" ? Number(given) : parseDuration(`${given}`, "s");
  if (seconds === null) throw invalid("keep_alive", 'must be seconds, or a duration such as "5m"');
  // Only an administrator may set it. Clients send it with every request, so it is ignored for other keys, not refused.
  if (exchange.caller?.admin) exchange.keepSeconds = seconds < 0 ? Infinity : seconds;
  return seconds;
}

/** Ollama counts time in nanoseconds. */
export function nanoseconds(milliseconds: number): number {
  return Math.round(milliseconds * 1e6);
}

export function durations({ arrivedAt, logged }: Exchange) {
  return { total_duration: nanoseconds(performance.now() - arrivedAt), load_duration: nanoseconds(logged.loadMs) };
}
