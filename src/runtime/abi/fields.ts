import type { Declarations } from "./declarations.ts";

export interface Field {
  name: string;
  type: string;
  offset: number;
  size: number;
}

const SIZES: Record<string, number> = {
  bool: 1,
  float: 4,
  int32_t: 4,
  uint32_t: 4,
  int64_t: 8,
  uint64_t: 8,
  size_t: 8,
};

/** Where x86-64 puts the fields of a structure. Throws for anything but plain numbers and pointers. */
export function fieldsOf(structure: string, { texts, enumerations, pointers }: Declarations): Field[] {
  const members = (texts.get(structure) ?? "").split(";").filter((member) => member.trim());
  if (members.length === 0) throw new Error(`it has no ${structure}`);
  const sized = members.map((member) => {
    const [, type = "", name = ""] = /^ ?([\w *]+) (\w+) ?$/.exec(member) ?? [];
    const isPointer = type.endsWith("*") || pointers.has(type);
    const size = isPointer ? 8 : enumerations.has(type) ? 4 : SIZES[texts.get(type) ?? type];
    if (!size) throw new Error(`its ${structure} has a field of an unknown size: ${member.trim()}`);
    return { name, type, size };
  });
  return laidOut(sized);
}

/** Gives each field its offset, which is the next multiple of its size. */
export function laidOut<T extends { size: number }>(fields: T[]): (T & { offset: number })[] {
  let end = 0;
  return fields.map((field) => {
    const offset = Math.ceil(end / field.size) * field.size;
    end = offset + field.size;
    return { ...field, offset };
  });
}
