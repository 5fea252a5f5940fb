import { setImmediate } from "node:timers/promises";
import { messageOf, RequestError } from "../../support/errors.ts";
import { LIMITS } from "../limits.ts";
import { bodyBytes } from "./body-bytes.ts";
import { HttpError } from "./errors.ts";

/** How much of a body is read in one turn of the event loop. */
const SLICE_BYTES = 2 ** 20;

/** A request's JSON, whatever its content type says. A byte order mark is skipped, and no body at all is `{}`. */
export async function readJson(request: Request): Promise<unknown> {
  const structure = new Structure();
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text = "";
  let size = 0;
  for await (const chunk of bodyBytes(request)) {
    size += chunk.length;
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      // A fast client's chunks are always ready, and would otherwise keep every other request waiting.
      if (size > SLICE_BYTES) await setImmediate();
      const slice = chunk.subarray(at, at + SLICE_BYTES);
      structure.scan(slice);
      text += orNotJson(() => decoder.decode(slice, { stream: true }));
    }
  }
  return orNotJson(() => JSON.parse(text + decoder.decode() || "{}"));
}

function orNotJson<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new RequestError("invalid", `the request body is not JSON in UTF-8: ${messageOf(error).slice(0, 200)}`);
  }
}

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** Measures JSON as it arrives, because parsing cannot be interrupted and its cost follows the count of values. */
class Structure {
  private depth = 0;
  private values = 0;
  private inString = false;
  private escaped = false;

  scan(chunk: Uint8Array): void {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.escaped) this.escaped = false;
      else if (byte === QUOTE) this.inString = !this.inString;
      else if (this.inString) this.escaped = byte === BACKSLASH;
      else if (byte === COMMA) this.count();
      else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) this.descend();
      else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) this.depth--;
    }
  }

  private descend(): void {
    this.count();
    if (++this.depth <= LIMITS.nesting) return;
    throw new RequestError("invalid", `the request body is nested more than ${LIMITS.nesting} levels deep`);
  }

  private count(): void {
    if (++this.values <= LIMITS.jsonValues) return;
    throw new HttpError(413, `the request body holds more than ${LIMITS.jsonValues} JSON values`);
  }
}
