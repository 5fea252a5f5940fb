import { imageMeta } from "image-meta";
import { samplingFields } from "../../common/inference/sampling-fields.ts";
import { RequestError } from "../../common/support/errors.ts";
import type { ContentPart, Conversation, Message, OutputFormat, ReplyRequest } from "../chat/types.ts";

/** A request as the body of a streamed chat completion. It holds only what the client set, since servers differ. */
export function chatBody(request: ReplyRequest): Record<string, unknown> {
  const { input, format, sampling, textBias, maxTokens, stop } = request;
  if (input.kind !== "chat") throw new RequestError("invalid", "an outside server takes only messages on this route");
  const biases = [...(sampling.logitBias ?? []), ...(textBias ?? [])];
  return {
    messages: input.messages.map(messageOf),
    ...toolFields(input),
    ...thinkingFields(input),
    ...formatFields(format),
    ...samplingFields(sampling),
    logit_bias:
      biases.length > 0 ? Object.fromEntries(biases.map(([id, bias]) => [id, Math.max(bias, -100)])) : undefined,
    max_tokens: maxTokens,
    stop: stop?.length ? stop : undefined,
    stream: true,
    stream_options: { include_usage: true },
  };
}

function messageOf(message: Message): object {
  const content = contentOf(message.content);
  if (message.role === "tool") return { role: "tool", content, tool_call_id: message.toolCallId };
  // Few servers know the developer's role.
  if (message.role !== "assistant") return { role: message.role === "user" ? "user" : "system", content };
  const calls = message.toolCalls?.map(({ id, ...call }) => ({ id, type: "function", function: call }));
  return {
    role: "assistant",
    content,
    reasoning_content: message.reasoning || undefined,
    tool_calls: calls?.length ? calls : undefined,
  };
}

/** Text alone is a string, which is all that some servers read. */
function contentOf(parts: ContentPart[]): string | object[] {
  const written = parts.map(partOf);
  return written.every(({ text }) => text !== undefined) ? written.map(({ text }) => text).join("\n") : written;
}

function partOf(part: ContentPart) {
  if (part.kind === "text") return { type: "text", text: part.text };
  if (part.kind === "unusable") return { type: "text", text: "[An attachment was left out.]" };
  const data = Buffer.from(part.bytes).toString("base64");
  if (part.kind === "audio") return { type: "input_audio", input_audio: { data, format: part.format } };
  if (part.kind === "convertible" && part.format === "pdf") {
    return { type: "file", file: { filename: "file.pdf", file_data: `data:application/pdf;base64,${data}` } };
  }
  const type = imageMeta(part.bytes).type?.replace("jpg", "jpeg");
  return { type: "image_url", image_url: { url: `data:image/${type};base64,${data}` } };
}

function toolFields({ tools = [], deferredTools = [], allowedTools, toolChoice, parallelToolCalls }: Conversation) {
  const callable = [...tools, ...deferredTools].filter(({ name }) => allowedTools?.includes(name) ?? true);
  if (callable.length === 0) return {};
  return {
    tools: callable.map((tool) => ({ type: "function", function: tool })),
    tool_choice: typeof toolChoice === "object" ? { type: "function", function: toolChoice } : toolChoice,
    parallel_tool_calls: parallelToolCalls,
  };
}

function thinkingFields({ reasoning, templateArguments }: Conversation) {
  if (reasoning?.effort === "none") return { chat_template_kwargs: { enable_thinking: false, ...templateArguments } };
  const variables = reasoning?.asked ? { enable_thinking: true, ...templateArguments } : templateArguments;
  return { reasoning_effort: reasoning?.effort, chat_template_kwargs: variables };
}

function formatFields(format?: OutputFormat) {
  if (format?.kind !== "json") return { grammar: format?.gbnf };
  const { schema } = format;
  return {
    response_format: schema ? { type: "json_schema", json_schema: { name: "reply", schema } } : { type: "json_object" },
  };
}
