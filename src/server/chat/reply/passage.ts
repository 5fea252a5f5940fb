import type { Field, Parsed } from "../native/protocol.ts";
import { JsonCursor } from "./json-cursor.ts";
import { StopStrings } from "./stop-strings.ts";

/** A stretch of a reply that goes to one field without the parser's help: free text, or a JSON value. */
export interface Passage {
  readonly field: Field;
  /**
   * `read` counts the reply's characters that the returned `text` covers. Escaping can make `text` longer than that.
   */
  push(piece: string): { text: string; read: number; ended: boolean };
}

/**
 * Free text, up to one of the format's markers. In a call's arguments it is escaped, as the inside of a JSON string.
 */
export function freeText(field: Field, markers: string[]): Passage {
  const scanner = new StopStrings(markers);
  return {
    field,
    push(piece) {
      const { text, stop } = scanner.push(piece);
      const spelt = field === "arguments" ? JSON.stringify(text).slice(1, -1) : text;
      return { text: spelt, read: text.length, ended: stop !== undefined };
    },
  };
}

/** An object or an array, up to its closing bracket. */
function jsonValue(field: Field): Passage {
  const cursor = new JsonCursor();
  return {
    field,
    push(piece) {
      for (let read = 1; read <= piece.length; read++) {
        if (cursor.pass(piece.charAt(read - 1))) return { text: piece.slice(0, read), read, ended: true };
      }
      return { text: piece, read: piece.length, ended: false };
    },
  };
}

/** The passage that is still open at the end of `text`, if its parse shows one. */
export function passageOf(
  text: string,
  parsed: Parsed,
  format: { markers: string[]; jsonContent: boolean },
): Passage | undefined {
  if (parsed.inside) return freeText(parsed.inside, format.markers);
  const field = format.jsonContent ? "content" : "arguments";
  const value = format.jsonContent ? parsed.content : (parsed.toolCalls.at(-1)?.arguments ?? "");
  // The parser may have added a lone bracket itself. A longer value that ends the text is the model's own JSON.
  if (!/^[{[]./s.test(value) || !text.endsWith(value)) return undefined;
  const json = jsonValue(field);
  return json.push(value).ended ? undefined : json;
}
