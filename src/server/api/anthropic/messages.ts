import { type Endpoint, post } from "../http/endpoint.ts";
import { namedFrame } from "../http/event-stream.ts";
import { answer } from "../replies/answer.ts";
import { countInput } from "../replies/count.ts";
import { type Accepted, newId, type StreamWriter } from "../replies/job.ts";
import { type PartWriter, partFrames } from "../replies/part-frames.ts";
import { timingsOf } from "../replies/timings.ts";
import { argumentsOf, type Warn } from "../replies/tools.ts";
import { type Outcome, type Part, Transcript } from "../replies/transcript.ts";
import { anthropicError } from "./errors.ts";
import { messagesConversation, messagesRequest } from "./request.ts";
import { MessagesBody } from "./schema.ts";

/** Anthropic's Messages API. */
export function anthropicEndpoints(warn: Warn): Endpoint[] {
  const messages = post(
    ["/v1/messages"],
    "Continue a conversation, in Anthropic's dialect",
    MessagesBody,
    (exchange, body) =>
      answer(exchange, {
        model: body.model,
        requests: [messagesRequest(body, warn)],
        writer: body.stream ? STREAM : undefined,
        whole: ([choice], accepted) => ({
          ...envelope(accepted),
          content: choice.transcript.parts.map(blockOf),
          ...stopOf(choice),
          ...costs(choice),
        }),
      }),
  );
  const count = post(["/v1/messages/count_tokens"], "Count a conversation's tokens", MessagesBody, (exchange, body) => {
    return countInput(exchange, body.model, messagesConversation(body, warn));
  });
  return [messages, count].map((endpoint) => ({ ...endpoint, errorShape: anthropicError }));
}

function envelope({ lease }: Accepted) {
  return { id: newId("msg_"), type: "message", role: "assistant", model: lease.name };
}

function blockOf(part: Part) {
  if (part.type === "tool_call")
    return { type: "tool_use", id: part.id, name: part.name, input: argumentsOf(part.arguments) };
  return part.type === "content"
    ? { type: "text", text: part.text }
    : { type: "thinking", thinking: part.text, signature: "" };
}

const STOP_REASONS = { end: "end_turn", length: "max_tokens", tool_calls: "tool_use", stop_string: "stop_sequence" };

function stopOf({ finish }: Outcome) {
  return {
    stop_reason: STOP_REASONS[finish.reason],
    stop_sequence: finish.reason === "stop_string" ? finish.stop : null,
  };
}

/** In this dialect, `input_tokens` does not count the cached tokens. */
function costs({ usage }: Outcome) {
  return {
    usage: {
      input_tokens: usage.promptTokens - usage.cachedTokens,
      cache_read_input_tokens: usage.cachedTokens,
      cache_creation_input_tokens: 0,
      output_tokens: usage.generatedTokens,
    },
    timings: timingsOf(usage),
  };
}

const BLOCKS: PartWriter = {
  open(part, index) {
    const block = blockOf(part.type === "tool_call" ? part : { ...part, text: "" });
    return namedFrame({ type: "content_block_start", index, content_block: block });
  },
  extend: (part, index, text) => namedFrame({ type: "content_block_delta", index, delta: deltaOf(part, text) }),
  close: (_, index) => namedFrame({ type: "content_block_stop", index }),
};

function deltaOf({ type }: Part, text: string) {
  if (type === "tool_call") return { type: "input_json_delta", partial_json: text };
  return type === "content" ? { type: "text_delta", text } : { type: "thinking_delta", thinking: text };
}

const STREAM: StreamWriter = {
  heartbeat: () => namedFrame({ type: "ping" }),
  fail: (error) => namedFrame(anthropicError(error)),
  begin(accepted) {
    const usage = { input_tokens: accepted.replies[0]?.prompt.tokens.length, output_tokens: 0 };
    const message = { ...envelope(accepted), content: [], stop_reason: null, stop_sequence: null, usage };
    return {
      opening: namedFrame({ type: "message_start", message }),
      event: partFrames(new Transcript(), BLOCKS),
      closing: ([outcome]) =>
        namedFrame({ type: "message_delta", delta: stopOf(outcome), ...costs(outcome) }) +
        namedFrame({ type: "message_stop" }),
    };
  },
};
