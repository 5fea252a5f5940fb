import type { JsonObject } from "../../../common/support/json.ts";
import { mayBeSecret, type Secrets } from "../../../common/support/secrets.ts";
import { FieldFault, isMapping } from "./yaml.ts";

const MACRO = /\$\{([\w.-]+)\}/g;

/** These macros are filled in later, when a command runs. */
const LATER = ["PORT", "PID"];

/** The limit on an expanded text. Macros can hold macros, so a few lines could otherwise fill the memory. */
const LONGEST = 1_000_000;

/** Fills in the macros of one file. */
export class Macros {
  /** The values that came from the environment, each with the macro that stands for it. */
  readonly variables: Secrets = {};

  /** A value with the macros in all its texts and keys filled in. A text that is one macro takes that macro's type. */
  expand(value: unknown, macros: JsonObject, steps: string[], within: string[] = []): unknown {
    if (Array.isArray(value)) return value.map((each, index) => this.expand(each, macros, [...steps, `${index}`]));
    if (isMapping(value)) {
      const entries = Object.entries(value).map(([key, each]) => {
        const isCommand = (key === "cmd" || key === "cmdStop") && typeof each === "string";
        const expandedKey = `${this.expand(key, macros, steps)}`;
        return [expandedKey, this.expand(isCommand ? withoutComments(each) : each, macros, [...steps, key])];
      });
      return Object.fromEntries(entries);
    }
    if (typeof value !== "string") return value;

    const fault = (cause: string) => new FieldFault(steps, `${steps.join(".")}: ${cause}`);
    const resolve = (whole: string, name: string): unknown => {
      if (LATER.includes(name)) return whole;
      if (name.startsWith("env.")) {
        const variable = name.slice("env.".length);
        const text = process.env[variable];
        if (text === undefined) throw fault(`the environment variable ${variable} is not set`);
        if (mayBeSecret(variable, text)) this.variables[text] = whole;
        return text;
      }
      if (!Object.hasOwn(macros, name)) throw fault(`there is no macro ${name}`);
      if (within.includes(name)) throw fault(`the macro ${name} holds itself`);
      return this.expand(macros[name], macros, steps, [...within, name]);
    };
    const [only] = value.matchAll(MACRO);
    if (only?.[0] === value) return resolve(value, only[1] ?? "");
    const text = value.replace(MACRO, (whole, name) => `${resolve(whole, name)}`);
    if (text.length > LONGEST) throw fault(`it grows beyond ${LONGEST} characters`);
    return text;
  }
}

export function withoutComments(command: string): string {
  return command.replace(/^[ \t]*#.*$/gm, "");
}
