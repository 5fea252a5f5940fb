import { isObject, type JsonObject } from "../../../common/support/json.ts";
import type { Conversation } from "../../chat/types.ts";
import { messagesConversation } from "../anthropic/request.ts";
import { MessagesBody } from "../anthropic/schema.ts";
import { type Endpoint, type Exchange, post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { withAbility } from "../http/leases.ts";
import { AnyObject, validator } from "../http/schema.ts";
import { chatInput, ChatBody as OllamaBody } from "../ollama/request.ts";
import { ChatBody, chatConversation } from "../openai/chat-request.ts";
import type { Warn } from "../replies/tools.ts";
import { ResponsesBody } from "../responses/schema.ts";

const DIALECTS = ["openai", "responses", "anthropic", "ollama"] as const;
type Dialect = (typeof DIALECTS)[number];

/** The types of content that OpenAI's chat dialect has no part for. */
const ANTHROPIC_BLOCK = /^(thinking|redacted_thinking|image|document|search_result)$|tool_(use|result)$/;

/** Renders the body of any dialect's chat request. `readResponse` knows the responses that a body may refer to. */
export function applyTemplate(
  warn: Warn,
  readResponse: (exchange: Exchange, body: ResponsesBody) => Conversation,
): Endpoint {
  const [openai, responses] = [validator(ChatBody), validator(ResponsesBody)];
  const [anthropic, ollama] = [validator(MessagesBody), validator(OllamaBody)];
  const readers: Record<Dialect, (exchange: Exchange, body: JsonObject) => Conversation> = {
    openai: (_, body) => chatConversation(openai(body)),
    responses: (exchange, body) => readResponse(exchange, responses(body)),
    anthropic: (_, body) => messagesConversation(anthropic(body), warn),
    ollama: (_, body) => chatInput(ollama(body)),
  };
  return post(["/apply-template"], "Render a chat request of any dialect as a prompt", AnyObject, (exchange, body) => {
    const conversation = readers[dialectOf(exchange, body)](exchange, body);
    const model = typeof body.model === "string" ? body.model : undefined;
    return withAbility(exchange, model, "internals", async ({ chat }) => ({ prompt: await chat.render(conversation) }));
  });
}

/** The dialect that `?dialect=` names, or else the one that has a field which the others lack. */
function dialectOf({ query, request }: Exchange, body: JsonObject): Dialect {
  const named = query.get("dialect");
  const known = DIALECTS.find((each) => each === named);
  if (known) return known;
  if (named !== null) throw invalid("dialect", `must be one of ${DIALECTS.join(", ")}`);

  const has = (objects: JsonObject[], ...fields: string[]) =>
    objects.some((object) => fields.some((field) => (object[field] ?? undefined) !== undefined));
  const messages = objectsIn(body.messages);
  const blocks = messages.flatMap(({ content }) => objectsIn(content));
  if (has([body], "input") && !has([body], "messages")) return "responses";
  if (
    request.headers.has("anthropic-version") ||
    has([body], "system", "stop_sequences", "output_config") ||
    has(objectsIn(body.tools), "input_schema") ||
    blocks.some(({ type }) => typeof type === "string" && ANTHROPIC_BLOCK.test(type))
  ) {
    return "anthropic";
  }
  return has([body], "options", "think", "keep_alive") || has(messages, "images", "thinking", "tool_name")
    ? "ollama"
    : "openai";
}

function objectsIn(list: unknown): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : [];
}
