import { parseExactly } from "../../../common/support/json-reader.ts";
import type { ToolCall } from "../types.ts";
import type { Turn } from "./turns.ts";

/** LFM2's templates list tools, but expect earlier calls in the assistant's text, as the model wrote them. */
export function withPythonCalls(turns: Turn[], templateSource: string): Turn[] {
  if (!templateSource.includes("List of tools: ")) return turns;
  return turns.map((turn) => {
    if (turn.calls.length === 0) return turn;
    const calls = `<|tool_call_start|>[${turn.calls.map(pythonCall).join(", ")}]<|tool_call_end|>`;
    return { ...turn, text: turn.text + calls, calls: [] };
  });
}

function pythonCall(call: ToolCall): string {
  const values = Object.entries(parseExactly(call.arguments) ?? {});
  return `${call.name}(${values.map(([name, value]) => `${name}=${JSON.stringify(value)}`).join(", ")})`;
}
