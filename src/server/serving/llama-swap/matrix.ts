// Reads llama-swap's matrix, whose sets are written like `(a | b) & +others`. `&` binds more tightly than `|`.
import type { Combination, Matrix } from "../offer.ts";
import type { SwapMatrix } from "./schema.ts";
import { FieldFault } from "./yaml.ts";

const TOKEN = /\+?[\p{L}\p{Nd}_.-]+|\S/gu;

/** `steps` lead to the matrix in its file. */
export function matrixOf({ sets, vars = {}, evict_costs = {} }: SwapMatrix, models: string[], steps: string[]): Matrix {
  const fault = (field: string[], cause: string) =>
    new FieldFault([...steps, ...field], `matrix.${field.join(".")} ${cause}`);
  function modelNamed(word: string, field: string[]): string {
    const name = (Object.hasOwn(vars, word) && vars[word]) || word;
    if (!models.includes(name)) throw fault(field, `names ${name}, which is no model of this file`);
    return name;
  }

  const parsed = new Map<string, Combination>();
  function setNamed(name: string, within: string[]): Combination {
    const field = ["sets", within.at(-1) ?? name];
    if (!Object.hasOwn(sets, name)) throw fault(field, `names +${name}, which is no set`);
    if (within.includes(name)) throw fault(field, `leads back to +${name}`);
    const operand = (word: string): Combination => {
      if (!word.startsWith("+")) return { kind: "model", name: modelNamed(word, ["sets", name]) };
      setNamed(word.slice(1), [...within, name]);
      return { kind: "set", name: word.slice(1) };
    };
    const combination = parsed.get(name) ?? parse(sets[name] ?? "", operand, (cause) => fault(["sets", name], cause));
    parsed.set(name, combination);
    return combination;
  }

  const costs = Object.entries(evict_costs).map(([word, cost]) => [modelNamed(word, ["evict_costs", word]), cost]);
  return {
    sets: Object.fromEntries(Object.keys(sets).map((name) => [name, setNamed(name, [])])),
    costs: Object.fromEntries(costs),
  };
}

function parse(text: string, operand: (word: string) => Combination, fault: (cause: string) => Error): Combination {
  const tokens: string[] = text.match(TOKEN) ?? [];
  const takes = (token: string) => tokens[0] === token && tokens.shift();
  const unexpected = (wanted: string) => fault(`has ${tokens[0] ?? "its end"} where ${wanted} belongs`);

  function joined(kind: "any" | "all", sign: string, part: () => Combination): Combination {
    const parts = [part()];
    while (takes(sign)) parts.push(part());
    return { kind, parts };
  }
  const alternatives = (): Combination => joined("any", "|", () => joined("all", "&", single));
  function single(): Combination {
    if (!takes("(")) {
      if (/^[&|)]?$/.test(tokens[0] ?? "")) throw unexpected("a name");
      return operand(tokens.shift() ?? "");
    }
    const inner = alternatives();
    if (!takes(")")) throw unexpected("a closing bracket");
    return inner;
  }

  const whole = alternatives();
  if (tokens.length > 0) throw unexpected("& or |");
  return whole;
}
