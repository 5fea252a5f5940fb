// Many of Ollama's files have no Jinja template, only a Go template beside them. This translates the part of Go's
// language that those use: text, `if`, `range` over the messages, variables and the common functions.
import { expressionOf, NOTHING, Untranslatable, variableOf } from "./go-expression.ts";

type Piece = { kind: "text" | "action"; text: string };

const ACTION = /(\s*\{\{-\s|\{\{)((?:"(?:\\.|[^"\\])*"|[^"])*?)(\s-\}\}\s*|\}\})/g;

const block = (...statements: string[]) => statements.map((each) => `{% ${each} %}`).join("");
const set = (name: string, value: string) => `set ns.${name} = ${value}`;

/** Ollama joins consecutive messages of one role, and all the system messages into a field of their own. */
const COLLATE = block(
  'set ns = namespace(messages=[], system="", prompt="", response="", continued=false)',
  "for message in messages",
  'set content = message.content or ""',
  'if message.role == "system"',
  set("system", 'ns.system ~ ("\\n\\n" if ns.system else "") ~ content'),
  "endif",
  'if ns.messages and ns.messages[-1].role == message.role and message.role != "tool"',
  set(
    "messages",
    'ns.messages[:-1] + [{"role": message.role, "content": ns.messages[-1].content ~ "\\n\\n" ~ content}]',
  ),
  "else",
  set("messages", 'ns.messages + [{"role": message.role, "content": content}]'),
  "endif",
  "endfor",
);

/** The Jinja template that writes the prompts that Ollama does. Throws `Untranslatable` with the part that it cannot read. */
export function jinjaOf(source: string): string {
  const pieces = piecesOf(source);
  const uses = (field: RegExp) => pieces.some(({ kind, text }) => kind === "action" && field.test(text));
  if (uses(/\.Messages\b/)) return COLLATE + translated(pieces);

  // An older template writes one turn. Ollama repeats it for each, and ends the last where the response would start.
  const turn: Piece[] = uses(/\.Response\b/) ? pieces : [...pieces, { kind: "action", text: ".Response" }];
  const cut = turn.findIndex(({ kind, text }) => kind === "action" && /^\$?\.Response$/.test(text));
  if (cut < 0) throw new Untranslatable(".Response");
  return [
    COLLATE,
    block(set("system", '""'), "for each in ns.messages"),
    block('if (each.role == "system" and (ns.prompt or ns.response)) or (each.role == "user" and ns.response)'),
    translated(turn),
    block(set("system", '""'), set("prompt", '""'), set("response", '""'), "endif"),
    block(
      'if each.role == "system"',
      set("system", "each.content"),
      'elif each.role == "user"',
      set("prompt", "each.content"),
    ),
    block('elif each.role == "assistant"', set("response", "each.content"), "endif", "endfor"),
    translated(turn.slice(0, cut + 1)),
  ].join("");
}

function piecesOf(source: string): Piece[] {
  // Each match gives three groups, of which the second is the action. The others hold the white space that is trimmed.
  const parts = source.split(ACTION);
  return parts.flatMap((text, index): Piece[] => {
    if (index % 4 === 0) return text ? [{ kind: "text", text }] : [];
    return index % 4 === 2 && !text.trim().startsWith("/*") ? [{ kind: "action", text: text.trim() }] : [];
  });
}

/** Blocks that the pieces leave open are closed. */
function translated(pieces: Piece[]): string {
  /** The open blocks. A loop over an empty field is `skipped` with all that it holds. */
  const open: ("if" | "for" | "skipped")[] = [];
  // llama.cpp's own `continue` drops what the turn of the loop has written so far, so the rest is skipped by a flag.
  const continues = pieces.some(({ kind, text }) => kind === "action" && text === "continue");
  const unlessContinued = (jinja: string) =>
    continues ? block("if not ns.continued") + jinja + block("endif") : jinja;
  const close = (kind?: string) =>
    kind === "for" ? block(set("continued", "false"), "endfor") : kind === "if" ? block("endif") : "";

  function action(text: string): string {
    const [, keyword, rest = ""] = /^(else if|if|range|with|else|end)\b\s*(.*)$/s.exec(text) ?? [];
    const expression = (of: string) => expressionOf(of, open.includes("for") ? "message" : undefined);
    if (keyword === "end" && open.length > 0) return close(open.pop());
    if (open.includes("skipped")) {
      if (/^(if|range|with)$/.test(keyword ?? "")) open.push("skipped");
      return "";
    }
    if (keyword === "else if") return block(`elif ${expression(rest)}`);
    if (text === "else") return block("else");
    if (text === "continue") return unlessContinued(block(set("continued", "true")));
    if (keyword === "if") {
      open.push("if");
      return block(`if ${expression(rest)}`);
    }
    if (keyword === "range") {
      const [, index, item, list = ""] = /^(?:(?:(\$\w+)\s*,\s*)?(\$\w+)\s*:=)?(.*)$/s.exec(rest) ?? [];
      const over = expression(list);
      open.push(over === NOTHING ? "skipped" : "for");
      if (over === NOTHING) return "";
      const named = [index && `set ${variableOf(index)} = loop.index0`, item && `set ${variableOf(item)} = message`];
      return block(`for message in ${over}`, ...named.flatMap((each) => each || []));
    }
    const [, variable, value = ""] = /^(\$\w+)\s*:?=(.*)$/s.exec(text) ?? [];
    return unlessContinued(
      variable ? block(`set ${variableOf(variable)} = ${expression(value)}`) : `{{ ${expression(text)} or "" }}`,
    );
  }

  const written = pieces.map(({ kind, text }) => {
    if (kind === "action") return action(text);
    return open.includes("skipped") ? "" : unlessContinued(`{{ ${JSON.stringify(text)} }}`);
  });
  return written.join("") + open.toReversed().map(close).join("");
}
