import { type Static, Type } from "@sinclair/typebox";
import type { Input } from "../../chat/types.ts";
import type { Sampled } from "../../inference/generation.ts";
import { type Exchange, native, post } from "../http/endpoint.ts";
import { COMMENT_FRAME, dataFrame } from "../http/event-stream.ts";
import { optional, options } from "../http/schema.ts";
import { openaiError } from "../openai/errors.ts";
import { answer } from "../replies/answer.ts";
import type { Accepted, StreamWriter } from "../replies/job.ts";
import { tokenLogprobs } from "../replies/logprobs.ts";
import { Prompts, plainPrompts } from "../replies/prompts.ts";
import { Alternatives, COMMON_FIELDS, Copies, commonRequest } from "../replies/sampling.ts";
import { timingsOf } from "../replies/timings.ts";
import type { Outcome } from "../replies/transcript.ts";

const Shared = options({
  ...COMMON_FIELDS,
  n: Copies,
  n_cmpl: Copies,
  n_probs: Alternatives,
  return_tokens: Type.Boolean(),
});
type Shared = Static<typeof Shared>;

export const completion = post(
  ["/completion", "/completions"],
  "Continue a text, in llama-server's dialect",
  Type.Object({ prompt: Prompts, ...Shared.properties }),
  (exchange, body) => complete(exchange, body, plainPrompts(body.prompt)),
);

const InfillBody = Type.Object({
  input_prefix: Type.String(),
  input_suffix: Type.String(),
  ...Shared.properties,
  ...optional({
    prompt: Type.String(),
    input_extra: Type.Array(Type.Object({ filename: Type.Optional(Type.String()), text: Type.String() })),
  }),
});

export const infill = post(["/infill"], "Fill the gap between a prefix and a suffix", InfillBody, (exchange, body) => {
  const files = body.input_extra?.map(({ filename, text }) => ({ name: filename, text }));
  const input: Input = {
    kind: "infill",
    prefix: body.input_prefix,
    suffix: body.input_suffix,
    middle: body.prompt,
    files,
  };
  return complete(exchange, body, [input]);
});

function complete(exchange: Exchange, body: Shared, inputs: Input[]): Promise<Response> {
  const common = { ...commonRequest(body), logprobs: body.n_probs || undefined };
  return answer(exchange, {
    model: body.model,
    requests: inputs.map((input) => ({ ...common, input })),
    copies: body.n_cmpl ?? body.n,
    writer: body.stream ? streamWriter(body) : undefined,
    whole(choices, accepted) {
      const results = choices.map(({ transcript, ...outcome }, index) => ({
        ...piece(index, transcript.text("content"), transcript.tokens, body, accepted),
        ...ending(outcome, accepted),
      }));
      return results.length === 1 && results[0] ? results[0] : results;
    },
  });
}

function streamWriter(body: Shared): StreamWriter {
  return {
    heartbeat: () => COMMENT_FRAME,
    fail: (error) => dataFrame(openaiError(error)),
    begin(accepted) {
      const unsent = accepted.replies.map((): Sampled[] => []);
      return {
        event(event, index) {
          const tokens = unsent[index] ?? [];
          if (event.type === "content") return dataFrame(piece(index, event.text, tokens.splice(0), body, accepted));
          if (event.type === "finish")
            return dataFrame({ ...piece(index, "", tokens, body, accepted), ...ending(event, accepted) });
          if (event.type === "tokens") tokens.push(...event.tokens);
          return "";
        },
        closing: () => "",
      };
    },
  };
}

function piece(index: number, content: string, tokens: Sampled[], body: Shared, { lease }: Accepted) {
  const { vocabulary } = native(lease).inference;
  return {
    index,
    content,
    tokens: body.stream || body.return_tokens ? tokens.map(({ token }) => token) : [],
    completion_probabilities: body.n_probs ? tokens.map((token) => tokenLogprobs(token, vocabulary)) : undefined,
    stop: false,
  };
}

const STOP_TYPES = { end: "eos", tool_calls: "eos", length: "limit", stop_string: "word" };

function ending({ finish, usage }: Outcome, { lease }: Accepted) {
  return {
    stop: true,
    model: lease.name,
    stop_type: STOP_TYPES[finish.reason],
    stopping_word: finish.reason === "stop_string" ? finish.stop : "",
    truncated:
      finish.reason === "length" &&
      usage.promptTokens + usage.generatedTokens >= native(lease).inference.facts.contextSize,
    tokens_evaluated: usage.promptTokens,
    tokens_predicted: usage.generatedTokens,
    tokens_cached: usage.cachedTokens,
    timings: timingsOf(usage),
  };
}
