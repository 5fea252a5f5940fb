import type { ToolInput } from "../../../common/inference/generation.ts";
import type { Conversation, Input } from "../types.ts";

const NAME = "sample_tool";
/** The tab between these shows whether a template escapes strings. */
const [HEAD, TAIL] = ["InputHead", "InputTail"];

/** A conversation whose prompt shows how a template writes the argument `input` of a call. */
export const SAMPLE_CALL: Conversation = {
  kind: "chat",
  tools: [{ name: NAME, parameters: { type: "object", properties: { input: { type: "string" } } } }],
  messages: [
    { role: "user", content: [{ kind: "text", text: "Go." }] },
    {
      role: "assistant",
      content: [],
      toolCalls: [{ id: "abcdefghi", name: NAME, arguments: JSON.stringify({ input: `${HEAD}\t${TAIL}` }) }],
    },
    { role: "tool", content: [{ kind: "text", text: "Done." }], toolCallId: "abcdefghi" },
  ],
};

/** Between a name and its arguments in JSON, formats put an id, a channel or another key. */
const BEFORE_JSON_INPUT = String.raw`(?:[^\w{}-][^{}]{0,60})?\{\s*"input"\s*:\s*`;

/** How the sampler finds the `input` of the tool `name` in a reply. `sample` is the prompt of `SAMPLE_CALL`. */
export function toolInputs(name: string, lark: string, sample: string): ToolInput[] {
  const [head, tail] = [sample.indexOf(HEAD), sample.indexOf(TAIL)];
  const between = sample.slice(sample.lastIndexOf(NAME, head) + NAME.length, head);
  const afterName = (pattern: string) => String.raw`(?:^|[^\w-])${patternOf(name)}(?:${pattern})`;
  const quoted = (before: string, quote: string) => {
    return { lark, opening: afterName(before + quote), lastOfOpening: quote, closing: quote, escaped: true };
  };
  if (head < 0 || /"input"\s*:\s*"$/.test(between)) return [quoted(BEFORE_JSON_INPUT, '"')];
  // A call in Python may use either quote, and has escapes even where the template writes none.
  if (/^\(input=["']$/.test(between)) return ['"', "'"].map((quote) => quoted(String.raw`\(\s*input\s*=\s*`, quote));
  const escaped = sample.slice(head + HEAD.length, tail) !== "\t";
  const closing = /^\s*(?:"|[^>]*>)/.exec(sample.slice(tail + TAIL.length))?.[0] ?? "";
  // Grammars leave the space between two tags to the model, and a call's number counts up.
  const loose = patternOf(between.slice(0, -1))
    .replace(/\s+|(?<=>)(?=<)/g, "\\s*")
    .replace(/\d+/g, "\\d+");
  const lastOfOpening = between.slice(-1);
  return [{ lark, opening: afterName(loose + patternOf(lastOfOpening)), lastOfOpening, closing, escaped }];
}

/** The warnings for a request whose tools have grammars that cannot be enforced. */
export function unheldInputs(input: Input): string[] {
  const larks = input.kind === "chat" ? (input.inputGrammars ?? []) : [];
  return larks.map(([tool]) => `the grammar of the custom tool ${tool} is shown to the model but not enforced`);
}

/** `text` as a pattern for C++, whose regular expressions lack some of the escapes that `RegExp.escape` writes. */
export function patternOf(text: string): string {
  return text.replace(/[.^$|()*+?[\]{}\\]/g, "\\$&");
}
