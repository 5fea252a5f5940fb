import { TOOL_FORMS } from "../schema/plain.ts";
import type { Tool } from "../types.ts";
import { ExactNumbers } from "./exact-numbers.ts";
import type { ChatProcess } from "./process.ts";
import { Refusal, type Rendering, type RenderRequest } from "./protocol.ts";

/**
 * Renders with the tools `shown` to the template in the first form that it takes, while the request's own make the
 * grammar and the parser. Also gives the request as it was sent.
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
  let refusal: Refusal | undefined;
  for (const form of shown.length > 0 ? TOOL_FORMS : [undefined]) {
    // A variable of this name takes the place of the request's tools, for the template alone.
    const tools = form && numbers.hide(shown.map(form).map(asTemplatesRead));
    const sent = { ...hidden, variables: { tools, ...request.variables } };
    try {
      const { prompt, grammar, ...rest } = await process.call("render", sent);
      return { rendering: { ...rest, prompt: numbers.restore(prompt), grammar: numbers.restore(grammar) }, sent };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusal = error;
    }
  }
  throw refusal;
}

function asTemplatesRead({ name, description = "", parameters }: Tool) {
  return { type: "function", function: { name, description, parameters } };
}
