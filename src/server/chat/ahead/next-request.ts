import type { Prompt } from "../../../common/inference/generation.ts";
import type { Vocabulary } from "../../../common/inference/vocabulary.ts";
import type { Conversation, Message, ToolCall } from "../types.ts";

/** A reply as its client will send it back. */
export interface Answer {
  reasoning: string;
  text: string;
  calls: ToolCall[];
}

/** A turn's heading, such as its role, takes no more tokens than this. */
const HEADING_TOKENS = 8;

/** The conversation that follows an answer: with a result for each call, or else a question, whose text is `unknown`. */
export function nextConversation(conversation: Conversation, answer: Answer, unknown: string): Conversation {
  const { text, calls } = answer;
  const content = [{ kind: "text", text: unknown } as const];
  const reasoning = returnsReasoning(conversation.messages, calls.length > 0) ? answer.reasoning : "";
  const reply: Message = {
    role: "assistant",
    content: [{ kind: "text", text }],
    reasoning: reasoning || undefined,
    toolCalls: calls,
  };
  const results = calls.map(({ id }): Message => ({ role: "tool", toolCallId: id, content }));
  const next: Message[] = results.length > 0 ? results : [{ role: "user", content }];
  return { ...conversation, messages: [...conversation.messages, reply, ...next] };
}

/** Some clients send reasoning back only with calls, and some never. Their earlier messages show which kind they are. */
function returnsReasoning(messages: Message[], withCalls: boolean): boolean {
  const replies = messages.filter((message) => message.role === "assistant");
  const alike = replies.filter(({ toolCalls = [] }) => toolCalls.length > 0 === withCalls);
  return replies.length === 0 || (alike.length > 0 ? alike : replies).some(({ reasoning }) => reasoning);
}

/**
 * Cuts the heading of the unknown turn from a prompt that ends with it, since another role may speak first. A control
 * token stays, because it cannot merge with the text after it as other tokens can.
 */
export function withoutHeading({ tokens, images }: Prompt, vocabulary: Vocabulary): Prompt {
  const start = Math.max(0, tokens.length - HEADING_TOKENS);
  const heading = tokens.slice(start);
  const closed = heading.findLastIndex((token) => vocabulary.isEnd(token));
  const opened = heading.findIndex((token, index) => index > closed && vocabulary.isControl(token));
  return { tokens: tokens.slice(0, start + (opened < 0 ? closed : opened) + 1), images };
}
