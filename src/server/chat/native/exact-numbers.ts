import { randomInt } from "node:crypto";
import { parseExactly } from "../../../common/support/json-reader.ts";

const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;
const INDEX_DIGITS = 6;

/**
 * Keeps numbers exact on their way through llama.cpp, which wraps an integer past 64 bits and prints a fraction to six
 * places. Such a number is replaced by a random stand-in that llama.cpp leaves unchanged, and is put back in the
 * finished prompt or grammar.
 */
export class ExactNumbers {
  private readonly tag = `${randomInt(1e7, 1e8)}`;
  private readonly standIns = new Map<string, string>();

  hideInText(json: string): string {
    if (!/\d[.eE]|\d{19}/.test(json)) return json;
    let quoted = false;
    return json.replace(ESCAPE_QUOTE_OR_NUMBER, (lexeme) => {
      if (lexeme === '"') quoted = !quoted;
      return quoted || lexeme === '"' || survives(lexeme) ? lexeme : this.standIn(lexeme);
    });
  }

  hide<Value>(value: Value): Value {
    const json = JSON.stringify(value) ?? "";
    const hidden = this.hideInText(json);
    // Only numbers were replaced, so the type is the same.
    return hidden === json ? value : (parseExactly(hidden) as Value);
  }

  restore(text: string): string {
    if (this.standIns.size === 0) return text;
    const spellings = new Map([...this.standIns].map(([spelling, standIn]) => [standIn, spelling]));
    const standIns = new RegExp(String.raw`${this.tag}\d{${INDEX_DIGITS}}(?:\.5)?`, "g");
    return text.replace(standIns, (found) => spellings.get(found) ?? found);
  }

  // The stand-in for a fraction is a fraction too, since some templates print a value's type.
  private standIn(number: string): string {
    const index = `${this.standIns.size}`.padStart(INDEX_DIGITS, "0");
    if (index.length > INDEX_DIGITS) return this.standIns.get(number) ?? number;
    return this.standIns.getOrInsert(number, `${this.tag}${index}${/[.eE]/.test(number) ? ".5" : ""}`);
  }
}

function survives(number: string): boolean {
  if (/^-?\d+$/.test(number)) return number.length < 19 || BigInt.asIntN(64, BigInt(number)) === BigInt(number);
  return /^-?\d{1,9}\.(0|\d{0,3}[1-9])$/.test(number);
}
