// Recognises an older llama.cpp that came without headers. `config/llama-layouts.json` lists every parameter that known
// versions have had, in their order, and which of them each version lacks.
import known from "../../../config/llama-layouts.json";
import type { Adaptation } from "../manifest.ts";
import { placed } from "./adapt.ts";
import { type Field, laidOut } from "./fields.ts";
import type { Needs, STRUCTURES } from "./needs.ts";

type Kind = keyof typeof STRUCTURES;

/** A library writes its default parameters over bytes of this value, so those that are left show where they end. */
export const UNTOUCHED = 0xa5;

/** The bytes of a library's default parameters, followed by untouched ones. */
export type Defaults = Record<Kind, Buffer>;

/** The versions whose layouts are known, oldest first. */
export const KNOWN_VERSIONS = known.layouts.flatMap(({ seenIn }) => seenIn);

/** How to call a library whose defaults have the length of a known layout, with each field's value in its place. */
export function knownAdaptation(needs: Needs, defaults: Defaults): Adaptation | undefined {
  for (const { lacks, dryTakesContext } of known.layouts) {
    const fieldsOf = (kind: Kind) => laidOut(known[kind].filter(({ name }) => !lacks.includes(name)));
    const [model, context] = [fieldsOf("model"), fieldsOf("context")];
    if (!holds(defaults.model, model) || !holds(defaults.context, context)) continue;
    return { model: placed("model", needs, model), context: placed("context", needs, context), dryTakesContext };
  }
  return undefined;
}

function holds(bytes: Buffer, fields: (Field & { defaults: number[] })[]): boolean {
  const end = 8 * Math.ceil(Math.max(...fields.map(({ offset, size }) => offset + size)) / 8);
  const endsThere = bytes.subarray(end).every((byte) => byte === UNTOUCHED);
  return endsThere && fields.every((field) => field.defaults.includes(numberIn(field, bytes)));
}

function numberIn({ type, offset, size }: Field, bytes: Buffer): number {
  if (type === "float") return bytes.readFloatLE(offset);
  return size === 8 ? Number(bytes.readBigInt64LE(offset)) : bytes.readIntLE(offset, size);
}
