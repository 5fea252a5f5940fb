import type { Tool } from "../types.ts";
import { ExactNumbers } from "./exact-numbers.ts";
import type { ChatProcess } from "./process.ts";
import type { Rendering, RenderRequest } from "./protocol.ts";

/**
 * Renders a request with its numbers kept exact, and also returns the request as it was sent. The template sees the
 * `shown` tools. The request's own tools make the grammar and the parser.
 */
export async function renderExactly(
  process: ChatProcess,
  request: RenderRequest,
  shown: Tool[],
): Promise<{ rendering: Rendering; sent: RenderRequest }> {
  const numbers = new ExactNumbers();
  const messages = request.messages.map((message) => {
    const calls = message.tool_calls?.map((call) => ({
      ...call,
      function: { ...call.function, arguments: numbers.hideInText(call.function.arguments) },
    }));
    return calls ? { ...message, tool_calls: calls } : message;
  });
  const hidden = { ...request, messages, tools: numbers.hide(request.tools), schema: numbers.hide(request.schema) };
  // A variable named `tools` replaces the request's tools in the template, but not in the grammar or the parser.
  const tools = shown.length > 0 ? numbers.hide(shown.map(asTemplatesRead)) : undefined;
  const sent = { ...hidden, variables: { tools, ...request.variables } };
  const { prompt, grammar, ...rest } = await process.call("render", sent);
  return { rendering: { ...rest, prompt: numbers.restore(prompt), grammar: numbers.restore(grammar) }, sent };
}

function asTemplatesRead({ name, description = "", parameters }: Tool) {
  return { type: "function", function: { name, description, parameters } };
}
