import type { Grammar } from "../../common/inference/generation.ts";

import { cString } from "../library.ts";

type Value = string | number | boolean;
type Options = Record<string, Value | Value[] | undefined>;

/** Named arguments as `ffi/core/options.h` reads them. An array repeats its name; `undefined` leaves it out. */
export function encodeOptions(options: Options): Uint8Array {
  return cString(recordsOf(options));
}

function recordsOf(options: Options): string {
  const records = Object.entries(options).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => {
      const text = typeof value === "string" ? value : `${Number(value)}`;
      return `${name}=${Buffer.byteLength(text)}:${text}`;
    }),
  );
  return records.join("");
}

export function grammarOptions(grammar: Grammar | undefined) {
  return {
    grammar: grammar?.gbnf,
    grammar_lazy: grammar?.triggers !== undefined,
    grammar_prefill: grammar?.triggers ? undefined : grammar?.prefill?.join(),
    trigger_pattern: grammar?.triggers?.patterns,
    trigger_tokens: grammar?.triggers?.tokens.join(),
    llguidance: grammar?.guidance?.library,
    lark: grammar?.guidance?.lark,
    tool_input: grammar?.guidance?.inputs.map(({ lastOfOpening, ...input }) =>
      recordsOf({ ...input, last_of_opening: lastOfOpening }),
    ),
  };
}
