import type { Rendering } from "../native/protocol.ts";
import type { Tool, ToolCall } from "../types.ts";
import { opensReasoning } from "./reasoning.ts";
import { instructs, type Turn } from "./turns.ts";

/** A call in the generic format, which we use for models whose template has no format for tool calls. */
export function genericCall({ name, arguments: values }: Omit<ToolCall, "id">): string {
  return `<tool_call>\n{"name": ${JSON.stringify(name)}, "arguments": ${values}}\n</tool_call>`;
}

export function genericResult(text: string): string {
  return `<tool_response>\n${text}\n</tool_response>`;
}

/** Describes the tools in the system prompt. With `teachFormat`, it also explains the generic format. */
export function withToolList(turns: Turn[], tools: Tool[], teachFormat: boolean): Turn[] {
  const lines = ["You can call these tools:", ...tools.map((tool) => JSON.stringify(tool))];
  if (teachFormat) {
    const example = genericCall({ name: "TOOL_NAME", arguments: '{"PARAMETER": VALUE}' });
    lines.push("", "To call one, write:", example, "Its result comes back in <tool_response> tags.");
  }
  const list = lines.join("\n");
  const [first, ...rest] = turns;
  if (first && instructs(first)) return [{ ...first, text: `${first.text}\n\n${list}` }, ...rest];
  return [{ role: "system", text: list, calls: [] }, ...turns];
}

/**
 * A template that writes the generic format, with the model's own reasoning tags. It renders no prompt for the model,
 * and exists only so that llama.cpp can derive the format's grammar and parser from it.
 */
export function genericTemplate(prompt: Rendering): string {
  const { reasoningStart, reasoningEnds } = prompt;
  const [reasoningEnd] = reasoningEnds;
  const thinks = reasoningStart !== "" && reasoningEnd !== undefined;
  const opened = thinks && opensReasoning(prompt);
  const [start, end] = [reasoningStart, reasoningEnd].map((tag) => JSON.stringify(tag));
  const reasoning = `{%- if message.reasoning_content %}{{ ${start} + message.reasoning_content + ${end} }}{% endif %}`;
  return String.raw`{%- for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}
  {{- '<turn>' + message.role + '\n' }}
  ${thinks ? reasoning : ""}
  {{- message.content }}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson }}
    {{- '}\n</tool_call>' }}
  {%- endfor %}
  {{- '</turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<turn>assistant\n' + ${opened ? start : "''"} }}{% endif %}`;
}
