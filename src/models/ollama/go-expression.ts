// The expressions of Go's templates, such as `eq (len (slice $.Messages $i)) 1`, as Jinja's.

const TOKEN = /"(?:\\.|[^"\\])*"|[()|]|[^\s()|"]+/g;

const OPERATORS = new Map(
  Object.entries({ eq: "==", ne: "!=", lt: "<", le: "<=", gt: ">", ge: ">=", and: "and", or: "or" }),
);

/** The fields that are always empty here. engine describes tools in the text of a model whose template takes none. */
const EMPTY = ["Tools", "ToolCalls", "Suffix", "Think", "ThinkLevel", "IsThinkSet", "Thinking", "Images"];

/** The Jinja for a field that is always empty. */
export const NOTHING = "none";

const ROOT_FIELDS = new Map(
  Object.entries({ System: "ns.system", Prompt: "ns.prompt", Response: "ns.response", Messages: "ns.messages" }),
);

export class Untranslatable extends Error {}

/** A Go variable outlives the block that sets it, which in Jinja takes a namespace. */
export function variableOf(name: string): string {
  return `ns.go_${name.slice(1)}`;
}

/** `message` is Jinja's name for what a dot stands for inside a loop over the messages. */
export function expressionOf(text: string, message?: string): string {
  const tokens: string[] = text.match(TOKEN) ?? [];
  const untranslatable = () => new Untranslatable(text);

  function call(): string {
    const name = /^[a-z]/.test(tokens[0] ?? "") && !/^(true|false)$/.test(tokens[0] ?? "") ? tokens.shift() : undefined;
    const operands: string[] = [];
    while (tokens.length > 0 && tokens[0] !== ")") operands.push(operand(tokens.shift() ?? ""));
    const applied = name ? applying(name, operands) : operands.length === 1 ? operands[0] : undefined;
    if (!applied) throw untranslatable();
    return applied;
  }
  function operand(token: string): string {
    if (token === "(") {
      const inner = call();
      if (tokens.shift() !== ")") throw untranslatable();
      return inner;
    }
    if (/^("|\d+$|true$|false$)/.test(token)) return token;
    if (/^\$\w+$/.test(token)) return variableOf(token);
    const [, holder, field = ""] = /^(\$\w*)?\.(\w+)$/.exec(token) ?? [];
    if (EMPTY.includes(field)) return NOTHING;
    const of = holder === "$" ? undefined : holder ? variableOf(holder) : message;
    const found = of ? /^(Role|Content)$/.test(field) && `${of}.${field.toLowerCase()}` : ROOT_FIELDS.get(field);
    if (!found) throw untranslatable();
    return found;
  }

  const whole = call();
  if (tokens.length > 0) throw untranslatable();
  return whole;
}

function applying(name: string, operands: string[]): string | undefined {
  const [first = "", ...rest] = operands;
  const operator = OPERATORS.get(name);
  if (name === "eq") return `(${rest.map((each) => `${first} == ${each}`).join(" or ")})`;
  if (operator) return `(${operands.join(` ${operator} `)})`;
  if (name === "not") return `(not ${first})`;
  if (name === "len") return first === NOTHING ? "0" : `(${first} | length)`;
  if (name === "slice") return `${first}[${rest[0] ?? ""}:${rest[1] ?? ""}]`;
  const texts = first.slice(1, -1).split("%s");
  if (name !== "printf" || !first.startsWith('"') || texts.length !== operands.length) return undefined;
  return `(${texts.map((text, index) => `"${text}" ~ ${rest[index] ?? '""'}`).join(" ~ ")})`;
}
