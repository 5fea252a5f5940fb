import type { Adaptation } from "../manifest.ts";
import type { Declarations } from "./declarations.ts";
import { type Field, fieldsOf } from "./fields.ts";
import { type Needs, STRUCTURES } from "./needs.ts";

/** The size of `Room` in `ffi/core/parameters.h`. */
const LONGEST_STRUCTURE = 1024;

const DRY = "llama_sampler_init_dry";

/**
 * Works out how the built-in bridge can call a llama.cpp that declares `theirs`, and which of its parts can. Throws if
 * the core cannot.
 */
export function adapt(needs: Needs, theirs: Declarations): { adaptation: Adaptation; parts: string[] } {
  // In older versions, the DRY sampler takes the trained context's size after the vocabulary.
  const olderDry = needs.parts.core?.[DRY]?.replace(",", ", int32_t,");
  const dryTakesContext = theirs.texts.get(DRY) === olderDry;
  const difference = (part: string) =>
    Object.entries(needs.parts[part] ?? {}).find(
      ([name, text]) => theirs.texts.get(name) !== text && !(name === DRY && dryTakesContext),
    )?.[0];

  const renumbered = Object.entries(needs.constants).find(([name, text]) => (theirs.texts.get(name) ?? text) !== text);
  const name = difference("core") ?? renumbered?.[0];
  if (name) throw new Error(theirs.texts.has(name) ? `it declares ${name} differently` : `it has no ${name}`);
  const place = (kind: keyof typeof STRUCTURES) => placed(kind, needs, fieldsOf(STRUCTURES[kind], theirs));
  return {
    adaptation: { model: place("model"), context: place("context"), dryTakesContext },
    parts: Object.keys(needs.parts).filter((part) => !difference(part)),
  };
}

/** Where each of our parameters goes among a library's `fields`. Throws if one that the core needs has no place. */
export function placed(kind: keyof typeof STRUCTURES, needs: Needs, fields: Field[]): Adaptation["model"] {
  if (fields.some(({ offset, size }) => offset + size > LONGEST_STRUCTURE)) {
    throw new Error(`its ${STRUCTURES[kind]} is too long`);
  }
  const shared = needs.fields[kind].flatMap(({ name, type, offset, size, required }) => {
    const twin = fields.find((field) => field.name === name);
    if (twin?.type === type) return [offset, twin.offset, size];
    if (required) throw new Error(`its ${STRUCTURES[kind]} has no ${name} of the type ${type}`);
    return [];
  });
  const own = fields.filter(
    ({ name, type }) => type === "bool" && !needs.fields[kind].some((our) => our.name === name),
  );
  return { fields: shared, flags: Object.fromEntries(own.map(({ name, offset }) => [name, offset])) };
}
