import { type Static, Type } from "@sinclair/typebox";
import type { ContentPart, Conversation, Input, Message, OutputFormat, ReplyRequest } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { AnyObject, oneOf, optional, options } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { FunctionTool, toolOf } from "../openai/chat-request.ts";
import { audioFrom, imageFromBase64 } from "../replies/attachments.ts";
import { Alternatives, COMMON_FIELDS, commonRequest, TokenId } from "../replies/sampling.ts";
import { TARGET_FIELDS } from "./route.ts";

const Images = Type.Array(Type.String());

const Shared = options({
  ...TARGET_FIELDS,
  stream: Type.Boolean(),
  format: Type.Union([...oneOf("", "json").anyOf, AnyObject]),
  // Ollama's samplers have llama-server's names. Options that size a model, such as `num_ctx`, are ignored: the
  // server's flags decide those.
  options: options({ ...COMMON_FIELDS, num_predict: Type.Integer(), num_keep: COMMON_FIELDS.n_keep }),
  think: Type.Union([Type.Boolean(), Type.String()]),
  logprobs: Type.Boolean(),
  top_logprobs: Alternatives,
});
export type Shared = Static<typeof Shared>;

const Call = Type.Object({
  id: Type.Optional(Type.String()),
  function: Type.Object({ name: Type.String(), arguments: Type.Optional(AnyObject) }),
});

const ChatMessage = Type.Object({
  role: Type.String(),
  ...optional({
    content: Type.String(),
    thinking: Type.String(),
    images: Images,
    tool_calls: Type.Array(Call),
    tool_name: Type.String(),
    tool_call_id: Type.String(),
  }),
});

export const ChatBody = options({
  ...Shared.properties,
  messages: Type.Array(ChatMessage),
  tools: Type.Array(FunctionTool, { maxItems: LIMITS.tools }),
});
export type ChatBody = Static<typeof ChatBody>;

export const GenerateBody = options({
  ...Shared.properties,
  prompt: Type.String(),
  suffix: Type.String(),
  system: Type.String(),
  template: Type.String(),
  context: Type.Array(TokenId),
  raw: Type.Boolean(),
  images: Images,
});
export type GenerateBody = Static<typeof GenerateBody>;

export function replyRequest(body: Shared, input: Input): ReplyRequest {
  const { num_predict: limit = -1, num_keep, ...rest } = body.options ?? {};
  // Ollama takes a limit of 0 as none.
  const common = commonRequest({ ...rest, n_predict: limit > 0 ? limit : -1, n_keep: num_keep }, formatOf(body));
  return { ...common, input, logprobs: body.logprobs ? (body.top_logprobs ?? 0) : undefined };
}

export function chatInput(body: ChatBody): Conversation {
  return { kind: "chat", messages: messagesOf(body), tools: body.tools?.map(toolOf), ...thinking(body) };
}

export function generateInput(body: GenerateBody): Input {
  const { prompt = "", suffix, system, raw, images, context } = body;
  if (body.template)
    throw invalid("template", "is a Go template, and only Jinja is rendered: send raw with the finished prompt");
  if ((raw || suffix) && (images?.length || context?.length)) {
    throw invalid(raw ? "raw" : "suffix", "cannot be combined with images or a context");
  }
  if (raw) return { kind: "plain", pieces: [prompt] };
  if (suffix) return { kind: "infill", prefix: prompt, suffix };
  const messages: Message[] = [{ role: "user", content: partsOf(prompt, images, "images") }];
  if (system) messages.unshift({ role: "system", content: partsOf(system) });
  return { kind: "chat", messages, history: context, ...thinking(body) };
}

function formatOf({ format }: Shared): OutputFormat | undefined {
  return format ? { kind: "json", schema: format === "json" ? undefined : format } : undefined;
}

function thinking({ think }: Shared): Pick<Conversation, "reasoning" | "templateArguments"> {
  if (think === undefined) return {};
  if (!think) return { reasoning: { effort: "none" } };
  return { reasoning: { effort: think === true ? undefined : think }, templateArguments: { enable_thinking: true } };
}

function messagesOf({ messages = [] }: ChatBody): Message[] {
  // Calls may lack ids in this dialect, but some templates need them. A result is matched to the first unanswered call
  // of the same name.
  let open: { id: string; name: string }[] = [];
  return messages.map((message, index): Message => {
    const role = message.role.toLowerCase();
    const content = partsOf(message.content, message.images, `messages[${index}].images`);
    if (role === "system" || role === "user") return { role, content };
    if (role === "tool") {
      const { tool_call_id: given, tool_name: name } = message;
      const call = open.find((each) => (given ? each.id === given : !name || each.name === name));
      open = open.filter((each) => each !== call);
      return { role, content, toolCallId: given ?? call?.id, name };
    }
    if (role !== "assistant") throw invalid(`messages[${index}].role`, "must be system, user, assistant or tool");
    const toolCalls = message.tool_calls?.map(({ id, function: call }, place) => ({
      id: id || `call_${index}_${place}`,
      name: call.name,
      arguments: JSON.stringify(call.arguments ?? {}),
    }));
    open = toolCalls ?? [];
    return { role, content, reasoning: message.thinking, toolCalls };
  });
}

/** Ollama puts the files before the text. Its `images` field may hold recordings too. */
function partsOf(text = "", files: string[] = [], field = ""): ContentPart[] {
  const parts = files.map((data, index) => {
    const audio = audioFrom(data, field);
    return audio.kind === "audio"
      ? audio
      : imageFromBase64(data.replace(/^data:[^,]{0,200},/, ""), `${field}[${index}]`);
  });
  return [...parts, { kind: "text", text }];
}
