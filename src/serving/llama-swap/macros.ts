import { UserError } from "../../support/errors.ts";
import { isObject, type JsonObject } from "../../support/json.ts";

const MACRO = /\$\{([\w.-]+)\}/g;

/** These get their values when a command runs. */
const LATER = ["PORT", "PID"];

/** Macros hold macros, so a few lines could otherwise grow without end. */
const LONGEST = 1_000_000;

/** A value with the macros in all its texts and keys filled in. A text that is one macro takes that macro's type. */
export function expand(value: unknown, macros: JsonObject, place: string, within: string[] = []): unknown {
  if (Array.isArray(value)) return value.map((each) => expand(each, macros, place));
  if (isObject(value)) {
    const entries = Object.entries(value).map(([key, each]) => {
      const isCommand = (key === "cmd" || key === "cmdStop") && typeof each === "string";
      return [
        `${expand(key, macros, place)}`,
        expand(isCommand ? withoutComments(each) : each, macros, `${place}.${key}`),
      ];
    });
    return Object.fromEntries(entries);
  }
  if (typeof value !== "string") return value;

  const resolve = (whole: string, name: string): unknown => {
    if (LATER.includes(name)) return whole;
    if (name.startsWith("env.")) return variable(name.slice("env.".length), place);
    if (!Object.hasOwn(macros, name)) throw new UserError(`${place}: there is no macro ${name}`);
    if (within.includes(name)) throw new UserError(`${place}: the macro ${name} holds itself`);
    return expand(macros[name], macros, place, [...within, name]);
  };
  const [only] = value.matchAll(MACRO);
  if (only?.[0] === value) return resolve(value, only[1] ?? "");
  const text = value.replace(MACRO, (whole, name) => `${resolve(whole, name)}`);
  if (text.length > LONGEST) throw new UserError(`${place} grows beyond ${LONGEST} characters`);
  return text;
}

export function withoutComments(command: string): string {
  return command.replace(/^[ \t]*#.*$/gm, "");
}

function variable(name: string, place: string): string {
  const value = process.env[name];
  if (value === undefined) throw new UserError(`${place}: the environment variable ${name} is not set`);
  return value;
}
