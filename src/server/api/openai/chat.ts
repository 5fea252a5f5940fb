import type { Sampled } from "../../../common/inference/generation.ts";
import type { ReplyEvent } from "../../chat/types.ts";
import { post } from "../http/endpoint.ts";
import { vocabularyOf } from "../http/leases.ts";
import { answer } from "../replies/answer.ts";
import { countInput } from "../replies/count.ts";
import type { Accepted } from "../replies/job.ts";
import { textLogprobs } from "../replies/logprobs.ts";
import { provenance } from "../replies/reports.ts";
import type { Transcript } from "../replies/transcript.ts";
import { ChatBody, chatConversation, chatRequest } from "./chat-request.ts";
import { type ChoiceWriter, chunkWriter, costs, envelope, finishReason } from "./envelope.ts";

export const chatCompletions = post(
  ["/v1/chat/completions", "/chat/completions"],
  "Continue a conversation",
  ChatBody,
  (exchange, body) =>
    answer(exchange, {
      model: body.model,
      requests: [chatRequest(body)],
      copies: body.n,
      writer: chunkWriter("chat.completion.chunk", body, (index, accepted) => deltaWriter(body, index, accepted)),
      whole: (choices, accepted) => ({
        ...envelope("chat.completion", accepted),
        choices: choices.map(({ transcript, finish }, index) => ({
          index,
          message: messageOf(transcript),
          logprobs: body.logprobs ? logprobsOf(transcript.tokens, accepted) : null,
          finish_reason: finishReason(finish),
        })),
        ...costs(choices, body),
        __verbose: (body.verbose ?? exchange.settings.verbose) ? verbose(accepted) : undefined,
      }),
    }),
);

export const chatInputTokens = post(
  ["/v1/chat/completions/input_tokens", "/chat/completions/input_tokens"],
  "Count a conversation's tokens",
  ChatBody,
  (exchange, body) => countInput(exchange, body.model, chatConversation(body)),
);

function verbose({ lease, replies: [reply] }: Accepted) {
  return reply && provenance(reply, vocabularyOf(lease));
}

function messageOf(transcript: Transcript) {
  const calls = transcript.calls.map(({ id, name, arguments: text }) => ({
    id,
    type: "function",
    function: { name, arguments: text },
  }));
  return {
    role: "assistant",
    content: transcript.text("content") || (calls.length > 0 ? null : ""),
    reasoning_content: transcript.text("reasoning") || undefined,
    tool_calls: calls.length > 0 ? calls : undefined,
  };
}

function logprobsOf(tokens: Sampled[], { lease }: Accepted) {
  return { content: textLogprobs(tokens, vocabularyOf(lease)) };
}

/** Writes one choice's deltas. The log-probabilities of tokens are held back, and sent with the next delta. */
function deltaWriter(body: ChatBody, index: number, accepted: Accepted): ChoiceWriter {
  const unsent: Sampled[] = [];
  let first = true;
  return (event, send) => {
    if (event.type === "tokens") {
      if (body.logprobs) unsent.push(...event.tokens);
      return;
    }
    if (event.type === "progress") return send({ index, delta: {}, finish_reason: null });
    // The role has a chunk to itself, because the SDK counts a first chunk's log-probabilities twice.
    if (first) send({ index, delta: { role: "assistant", content: "" }, finish_reason: null });
    first = false;
    send({
      index,
      delta: deltaOf(event),
      logprobs: unsent.length > 0 ? logprobsOf(unsent.splice(0), accepted) : undefined,
      finish_reason: event.type === "finish" ? finishReason(event.finish) : null,
    });
  };
}

function deltaOf(event: ReplyEvent): object {
  switch (event.type) {
    case "content":
      return { content: event.text };
    case "reasoning":
      return { reasoning_content: event.text };
    case "tool_call": {
      const { index, id, name } = event;
      return { tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] };
    }
    case "tool_arguments":
      return { tool_calls: [{ index: event.index, function: { arguments: event.text } }] };
    default:
      return {};
  }
}
