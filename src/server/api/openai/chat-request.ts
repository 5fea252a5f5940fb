import { type Static, Type } from "@sinclair/typebox";
import type { ContentPart, Conversation, Message, ReplyRequest, Tool } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { AnyObject, oneOf, optional, options, tagged } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { audioFrom, fileFrom, imageFromUrl, video } from "../replies/attachments.ts";
import { reportsOf } from "../replies/reports.ts";
import { Alternatives, commonRequest } from "../replies/sampling.ts";
import { SWITCH_FIELDS, switchedOptions, TEMPLATE_FIELDS } from "../replies/thinking.ts";
import { NO_PARAMETERS } from "../replies/tools.ts";
import { responseFormat, SHARED_FIELDS } from "./envelope.ts";

const Content = Type.Union([
  Type.String(),
  Type.Array(
    Type.Union([
      tagged("text", { text: Type.String() }),
      tagged("refusal", { refusal: Type.String() }),
      tagged("image_url", { image_url: Type.Union([Type.String(), Type.Object({ url: Type.String() })]) }),
      tagged("file", { file: options({ file_data: Type.String(), filename: Type.String() }) }),
      tagged("input_audio", {}, { input_audio: options({ data: Type.String() }) }),
      tagged("audio_url", {}, { audio_url: options({ url: Type.String() }) }),
      Type.Object({ type: oneOf("input_video", "video_url") }),
    ]),
  ),
]);

const Call = Type.Object({
  id: Type.Optional(Type.String()),
  function: Type.Object({ name: Type.String(), arguments: Type.Optional(Type.Union([Type.String(), AnyObject])) }),
});

const ChatMessage = Type.Union([
  Type.Object({ role: oneOf("system", "developer", "user"), content: Content }),
  Type.Object({
    role: Type.Literal("assistant"),
    ...optional({
      content: Content,
      reasoning_content: Type.String(),
      reasoning: Type.String(),
      tool_calls: Type.Array(Call),
    }),
  }),
  Type.Object({
    role: Type.Literal("tool"),
    ...optional({ content: Content, tool_call_id: Type.String(), name: Type.String() }),
  }),
]);

export const FunctionTool = Type.Object({
  type: Type.Optional(Type.Literal("function")),
  function: Type.Object({
    name: Type.String({ minLength: 1 }),
    ...optional({ description: Type.String(), parameters: AnyObject }),
  }),
});

const NamedTool = Type.Object({
  type: Type.Optional(Type.Literal("function")),
  function: Type.Object({ name: Type.String() }),
});

export const ChatBody = Type.Object({
  messages: Type.Array(ChatMessage, { minItems: 1 }),
  ...SHARED_FIELDS,
  ...TEMPLATE_FIELDS,
  ...SWITCH_FIELDS,
  ...optional({
    tools: Type.Array(FunctionTool, { maxItems: LIMITS.tools }),
    tool_choice: Type.Union([
      ...oneOf("auto", "none", "required").anyOf,
      NamedTool,
      tagged("allowed_tools", {
        allowed_tools: Type.Object({ mode: oneOf("auto", "required"), tools: Type.Array(NamedTool) }),
      }),
    ]),
    parallel_tool_calls: Type.Boolean(),
    logprobs: Type.Boolean(),
    top_logprobs: Alternatives,
    add_generation_prompt: Type.Boolean(),
    continue_final_message: Type.Boolean(),
    verbose: Type.Boolean(),
    prediction: options({ content: Type.Union([Type.String(), Type.Array(options({ text: Type.String() }))]) }),
  }),
});
export type ChatBody = Static<typeof ChatBody>;

export function chatRequest(body: ChatBody): ReplyRequest {
  if (body.top_logprobs && !body.logprobs) throw invalid("top_logprobs", "needs logprobs to be true");
  return {
    ...commonRequest(body, responseFormat(body)),
    ...reportsOf(body),
    input: chatConversation(body),
    prediction: predictionOf(body),
    logprobs: body.logprobs ? (body.top_logprobs ?? 0) : undefined,
  };
}

function predictionOf({ prediction }: ChatBody): string | undefined {
  const content = prediction?.content;
  return Array.isArray(content) ? content.map(({ text }) => text).join("") : content;
}

export function chatConversation(body: ChatBody): Conversation {
  if (body.continue_final_message && body.add_generation_prompt) {
    throw invalid("continue_final_message", "cannot be combined with add_generation_prompt: send only one");
  }
  return {
    kind: "chat",
    messages: body.messages.map((message, index) => messageOf(message, `messages[${index}].content`)),
    tools: body.tools?.map(toolOf),
    ...choiceOf(body),
    parallelToolCalls: body.parallel_tool_calls,
    // A last message of the assistant's is continued unless its turn is closed.
    addGenerationPrompt: body.continue_final_message ? undefined : body.add_generation_prompt,
    ...switchedOptions(body),
  };
}

export function toolOf({ function: { name, description, parameters } }: Static<typeof FunctionTool>): Tool {
  return { name, description, parameters: parameters ?? NO_PARAMETERS };
}

function choiceOf({ tool_choice: choice }: ChatBody): Pick<Conversation, "toolChoice" | "allowedTools"> {
  if (typeof choice !== "object") return { toolChoice: choice };
  if (choice.type !== "allowed_tools") return { toolChoice: { name: choice.function.name } };
  const { mode, tools } = choice.allowed_tools;
  return { toolChoice: mode, allowedTools: tools.map((tool) => tool.function.name) };
}

function messageOf(message: Static<typeof ChatMessage>, field: string): Message {
  const content = partsOf(message.content ?? [], field);
  if (message.role === "tool") return { role: "tool", content, toolCallId: message.tool_call_id, name: message.name };
  if (message.role !== "assistant") return { role: message.role, content };
  const toolCalls = message.tool_calls?.map(({ id = "", function: { name, arguments: given = "{}" } }) => ({
    id,
    name,
    arguments: typeof given === "string" ? given : JSON.stringify(given),
  }));
  return { role: "assistant", content, reasoning: message.reasoning_content || message.reasoning, toolCalls };
}

function partsOf(content: Static<typeof Content>, field: string): ContentPart[] {
  if (typeof content === "string") return [{ kind: "text", text: content }];
  return content.flatMap((part, index): ContentPart | ContentPart[] => {
    const place = `${field}[${index}]`;
    if (part.type === "text") return { kind: "text", text: part.text };
    if (part.type === "refusal") return { kind: "text", text: part.refusal };
    if (part.type === "file") return fileFrom(part.file.file_data, `${place}.file.file_data`, part.file.filename);
    if (part.type === "input_audio") return audioFrom(part.input_audio?.data, `${place}.input_audio`);
    if (part.type === "audio_url") return audioFrom(part.audio_url?.url, `${place}.audio_url`);
    if (part.type !== "image_url") return video(place);
    return imageFromUrl(typeof part.image_url === "string" ? part.image_url : part.image_url.url, `${place}.image_url`);
  });
}
