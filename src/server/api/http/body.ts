import { setImmediate } from "node:timers/promises";
import { messageOf, RequestError } from "../../../common/support/errors.ts";
import { JsonReader } from "../../../common/support/json-reader.ts";
import { LIMITS } from "../limits.ts";
import { bodyBytes } from "./body-bytes.ts";
import { HttpError } from "./errors.ts";

/** How much of a body is read in one turn of the event loop. */
const SLICE_BYTES = 2 ** 18;

/**
 * In every dialect, an object under one of these keys is the client's own data: a schema, a call's arguments or a
 * template's variables. The reader keeps those exactly as they were written.
 */
const CLIENTS_OWN = new Set([
  ...["parameters", "input_schema", "schema", "json_schema"],
  ...["arguments", "input", "chat_template_kwargs"],
]);

/** A request's JSON, whatever its content type says. A byte order mark is skipped, and no body at all is `{}`. */
export async function readJson(request: Request): Promise<unknown> {
  const reader = new JsonReader(CLIENTS_OWN);
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let empty = true;
  let sinceTurn = 0;
  for await (const chunk of bodyBytes(request)) {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      // A fast client's chunks are always ready, and would otherwise keep every other request waiting.
      if (sinceTurn >= SLICE_BYTES) sinceTurn = await setImmediate(0);
      const slice = chunk.subarray(at, at + SLICE_BYTES);
      const text = orNotJson(() => decoder.decode(slice, { stream: true }));
      orNotJson(() => reader.push(text));
      checkLimits(reader);
      sinceTurn += slice.length;
      empty &&= text === "";
    }
  }
  return orNotJson(() => {
    reader.push(decoder.decode());
    return empty ? {} : reader.end();
  });
}

function orNotJson<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new RequestError("invalid", `the request body is not JSON in UTF-8: ${messageOf(error).slice(0, 200)}`);
  }
}

function checkLimits({ deepest, values }: JsonReader): void {
  if (deepest > LIMITS.nesting) {
    throw new RequestError("invalid", `the request body is nested more than ${LIMITS.nesting} levels deep`);
  }
  if (values > LIMITS.jsonValues) {
    throw new HttpError(413, `the request body holds more than ${LIMITS.jsonValues} JSON values`);
  }
}

/** A request's body as it is, under the same limit on size. */
export async function readBlob(request: Request): Promise<Blob> {
  return new Blob(await Array.fromAsync(bodyBytes(request), (bytes) => Buffer.from(bytes)));
}

export async function readForm(request: Request): Promise<FormData> {
  const headers = { "content-type": request.headers.get("content-type") ?? "" };
  return new Response(await readBlob(request), { headers }).formData().catch(() => {
    throw new RequestError("invalid", "the request body must be multipart/form-data");
  });
}
