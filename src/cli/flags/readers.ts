import { resolve } from "node:path";
import { userPath } from "../../common/support/paths.ts";
import { MiB } from "../../common/support/units.ts";
import type { Reader } from "./flag.ts";

const INT32_MAX = 2 ** 31 - 1;
export const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const ON = /^(1|true|on|yes|enabled)$/i;
const OFF = /^(0|false|off|no|disabled)$/i;

/** Rejects a value, saying what the flag takes. */
export function reject(expected: string, given: string): never {
  throw new Error(`takes ${expected}, not "${given}"`);
}

export function text(placeholder: string): Reader<string> {
  return { placeholder, read: (value) => value || reject(placeholder, value) };
}

export function path(placeholder = "FILE"): Reader<string> {
  return {
    placeholder,
    read: (value, folder = ".") =>
      /^~([/\\]|$)/.test(value) ? userPath(value) : resolve(folder, text(placeholder).read(value)),
  };
}

export function integer(least: number, most = INT32_MAX, placeholder = "N"): Reader<number> {
  const expected = `a whole number ${most === Infinity ? `of ${least} or more` : `from ${least} to ${most}`}`;
  return bounded(placeholder, /^[+-]?\d+$/, expected, least, most);
}

export function decimal(least = -Infinity, most = Infinity): Reader<number> {
  const range = most < Infinity ? ` from ${least} to ${most}` : least > -Infinity ? ` of ${least} or more` : "";
  return bounded("X", DECIMAL, `a number${range}`, least, most);
}

export const positive = bounded("X", DECIMAL, "a number above 0", Number.MIN_VALUE, Infinity);

function bounded(placeholder: string, form: RegExp, expected: string, least: number, most: number): Reader<number> {
  return {
    placeholder,
    read(value) {
      const number = form.test(value.trim()) ? Number(value) : Number.NaN;
      return Number.isFinite(number) && number >= least && number <= most ? number : reject(expected, value);
    },
  };
}

export const seed = bounded("N", /^[+-]?\d+$/, "a whole number", -Infinity, Infinity);

/** A size in MiB, read as bytes. */
export const mebibytes: Reader<number> = { placeholder: "MIB", read: (value) => integer(0).read(value) * MiB };

/** One of some words, in either case. */
export function choice<const T extends string>(choices: readonly T[], placeholder = choices.join("|")): Reader<T> {
  return {
    placeholder,
    choices,
    read: (value) =>
      choices.find((one) => one.toLowerCase() === value.toLowerCase()) ?? reject(`one of ${choices.join(", ")}`, value),
  };
}

/** A flag that takes no value, though `--flag=off` and a variable can give one. */
export const toggle: Reader<boolean> = {
  read(value) {
    if (ON.test(value)) return true;
    return OFF.test(value) ? false : reject("on or off", value);
  },
};

export const onOffAuto: Reader<"on" | "off" | "auto"> = {
  placeholder: "on|off|auto",
  read(value) {
    if (/^(auto|-1)$/i.test(value)) return "auto";
    if (ON.test(value)) return "on";
    return OFF.test(value) ? "off" : reject("on, off or auto", value);
  },
};

/** Values separated by commas. As in llama-server, a value in double quotes may contain a comma. */
export function list<T>(item: Reader<T>): Reader<T[]> {
  return {
    placeholder: `${item.placeholder},...`,
    read(value, folder) {
      const items = (value.match(/(?:"[^"]*"|[^,])+/g) ?? []).map((one) => one.trim().replace(/^"(.*)"$/, "$1"));
      return (items.length > 0 ? items : [""]).map((one) => item.read(one, folder));
    },
  };
}

/** Lets some words stand for values, such as `-1` for "leave it to the engine". */
export function withWords<T, W>(reader: Reader<T>, words: Record<string, W>): Reader<T | W | undefined> {
  return {
    ...reader,
    read: (value, folder) => (Object.hasOwn(words, value) ? words[value] : reader.read(value, folder)),
  };
}

/** Reads `-1` and `auto` as no value. */
export function orAuto<T>(reader: Reader<T>): Reader<T | undefined> {
  return withWords(reader, { "-1": undefined, auto: undefined });
}

export function matching(placeholder: string, form: RegExp): Reader<string> {
  return { placeholder, read: (value) => (form.test(value) ? value : reject(placeholder, value)) };
}

/** Proportions, separated by commas or slashes. */
export const shares: Reader<number[]> = {
  placeholder: "N,N...",
  read: (value) =>
    value
      .split(/[,/]+/)
      .filter(Boolean)
      .map((share) => decimal(0).read(share)),
};
