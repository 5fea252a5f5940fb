// What the built-in bridge relies on in llama.cpp's headers. The build works it out, and stores it with the runtime.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Declarations, namesIn, readDeclarations, withoutComments } from "./declarations.ts";
import { type Field, fieldsOf } from "./fields.ts";

export const NEEDS_FILE = "needs.json";

/** The parts that call llama.cpp's C functions alone. */
export const PORTABLE_PARTS = ["core", "outputs", "adapters", "forced", "node"];

export const STRUCTURES = { model: "llama_model_params", context: "llama_context_params" } as const;

/** Forks add to this enumeration, so the bridge finds a type by its name. */
const FOUND_BY_NAME = /^(ggml_type|GGML_TYPE_COUNT)$/;

export interface Needs {
  /** For each part, the declarations that must be there and the same. */
  parts: Record<string, Record<string, string>>;
  /** Constants that may be absent, but must not mean something else. */
  constants: Record<string, string>;
  /** The parameters' fields. The core cannot do without those that are `required`. */
  fields: Record<keyof typeof STRUCTURES, (Field & { required: boolean })[]>;
}

export function readNeeds(builtInFolder: string): Needs {
  return JSON.parse(readFileSync(join(builtInFolder, NEEDS_FILE), "utf8"));
}

/** `sources` is the folder of the bridge's parts, and `headers` are the folders that they are compiled against. */
export function needsOf(sources: string, headers: string[]): Needs {
  const declared = readDeclarations(headers);
  const read = (...path: string[]) => withoutComments(readFileSync(join(sources, ...path), "utf8"));
  const codeOf = (part: string) => readdirSync(join(sources, part)).map((name) => read(part, name));
  const fieldsFor = (kind: keyof typeof STRUCTURES) =>
    fieldsOf(STRUCTURES[kind], declared).map((field) => ({
      ...field,
      required: new RegExp(`params\\.${field.name}\\b`).test(read("core", `${kind}.cpp`)),
    }));
  const fields = { model: fieldsFor("model"), context: fieldsFor("context") };
  const all = [...fields.model, ...fields.context];
  const requiredTypes = all.flatMap(({ required, type }) => (required ? type : []));

  const reached = PORTABLE_PARTS.map((part) => reachable([...codeOf(part), ...requiredTypes].join(" "), declared));
  const textsOf = (names: string[]) => Object.fromEntries([...declared.texts].filter(([name]) => names.includes(name)));
  const types = [...reached.flat(), ...all.map(({ type }) => type)].filter((name) => !FOUND_BY_NAME.test(name));
  return {
    parts: Object.fromEntries(PORTABLE_PARTS.map((part, index) => [part, textsOf(reached[index] ?? [])])),
    constants: textsOf(types.flatMap((name) => declared.enumerations.get(name) ?? [])),
    fields,
  };
}

/**
 * llama.cpp's names in some code, and those that their declarations use in turn. Types that the bridge only passes by
 * pointer are not followed, since their layout does not matter to it.
 */
function reachable(code: string, { texts }: Declarations): string[] {
  const byValue = (text: string) => namesIn(text.replace(/\b(llama_sampler|ggml_tensor)\b/g, ""));
  const names = new Set(byValue(code));
  const excluded = (name: string) => FOUND_BY_NAME.test(name) || Object.values<string>(STRUCTURES).includes(name);
  for (const name of names) if (!excluded(name)) for (const next of byValue(texts.get(name) ?? "")) names.add(next);
  return [...names].filter((name) => !excluded(name));
}
