import { attempt } from "../../../common/support/attempt.ts";
import { isObject, type JsonObject } from "../../../common/support/json.ts";
import { parseExactly } from "../../../common/support/json-reader.ts";
import { log } from "../../../common/support/log.ts";
import type { ContentPart, Tool } from "../../chat/types.ts";

/** The schema of a tool that declares none. */
export const NO_PARAMETERS: JsonObject = { type: "object", properties: {} };

/** A call's arguments as an object. Cut-off JSON gives an empty one. */
export function argumentsOf(text: string): JsonObject {
  const value = attempt(() => parseExactly(text));
  return isObject(value) ? value : {};
}

/** The content that describes a deferred tool, at the place in the conversation where it was loaded. */
export function loadedTool(tool: Tool): ContentPart {
  return { kind: "text", text: `You can now call this tool: ${JSON.stringify(tool)}` };
}

/** What a vendor's own tool returned in an earlier turn, without the fields that only that vendor can read. */
export function hostedResult(result: unknown): ContentPart {
  const readable = (key: string, value: unknown) => (key.startsWith("encrypted_") ? undefined : value);
  return { kind: "text", text: typeof result === "string" ? result : JSON.stringify(result ?? {}, readable) };
}

export type Warn = (message: string) => void;

const MOST_WARNINGS = 100;

/** Logs each distinct warning once, since an agent sends the same tools with every request. */
export function warnOnce(): Warn {
  const given = new Set<string>();
  return (message) => {
    const line = message.slice(0, 300);
    if (given.has(line) || given.size >= MOST_WARNINGS) return;
    given.add(line);
    log.warn(line);
  };
}

export function skipHostedTool(type: string, warn: Warn): [] {
  warn(`tools of type ${type} are skipped: only their vendor's servers know them`);
  return [];
}
