import { type Static, Type } from "@sinclair/typebox";
import type { Sampled } from "../../../common/inference/generation.ts";
import { isObject } from "../../../common/support/json.ts";
import type { Input, Usage } from "../../chat/types.ts";
import { type Exchange, post } from "../http/endpoint.ts";
import { COMMENT_FRAME, dataFrame } from "../http/event-stream.ts";
import { abilityOf, vocabularyOf } from "../http/leases.ts";
import { optional, options } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { openaiError } from "../openai/errors.ts";
import { answer } from "../replies/answer.ts";
import type { Accepted, StreamWriter } from "../replies/job.ts";
import { tokenLogprobs } from "../replies/logprobs.ts";
import { Prompts, plainPrompts } from "../replies/prompts.ts";
import { progressFields, provenance, REPORT_FIELDS, reportsOf } from "../replies/reports.ts";
import { Alternatives, COMMON_FIELDS, Copies, commonRequest } from "../replies/sampling.ts";
import { timingsOf } from "../replies/timings.ts";
import type { Outcome } from "../replies/transcript.ts";

const Shared = options({
  ...COMMON_FIELDS,
  n: Copies,
  n_cmpl: Copies,
  n_probs: Alternatives,
  post_sampling_probs: Type.Boolean(),
  return_tokens: Type.Boolean(),
  response_fields: Type.Array(Type.String(), { maxItems: LIMITS.stopStrings }),
  ...REPORT_FIELDS,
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
  const { input_prefix: prefix, input_suffix: suffix, prompt: middle } = body;
  const files = body.input_extra?.map(({ filename, text }) => ({ name: filename, text }));
  return complete(exchange, body, [{ kind: "infill", prefix, suffix, middle, files }]);
});

function complete(exchange: Exchange, body: Shared, inputs: Input[]): Promise<Response> {
  const { post_sampling_probs: logprobsAfterSampling, ...rest } = body;
  const common = {
    ...commonRequest(rest),
    ...reportsOf(body),
    logprobs: body.n_probs || undefined,
    logprobsAfterSampling,
  };
  return answer(exchange, {
    model: body.model,
    requests: inputs.map((input) => ({ ...common, input })),
    copies: body.n_cmpl ?? body.n,
    writer: body.stream ? streamWriter(body) : undefined,
    whole(choices, accepted) {
      const results = choices.map(({ transcript, ...outcome }, index) => {
        const text = transcript.text("content");
        const whole = piece(index, text, transcript.tokens, body, accepted);
        return chosenFields({ ...whole, ...ending(outcome, index, text, accepted) }, body);
      });
      return results.length === 1 && results[0] ? results[0] : results;
    },
  });
}

type StreamedChoice = { unsent: Sampled[]; text: string; usage?: Usage };

function streamWriter(body: Shared): StreamWriter {
  return {
    heartbeat: () => COMMENT_FRAME,
    fail: (error) => dataFrame(openaiError(error)),
    begin(accepted) {
      const choices = accepted.replies.map((): StreamedChoice => ({ unsent: [], text: "" }));
      return {
        event(event, index) {
          const choice = choices[index];
          if (!choice) return "";
          const next = (text: string) => piece(index, text, choice.unsent.splice(0), body, accepted);
          switch (event.type) {
            case "progress":
              return dataFrame({ ...next(""), ...progressFields(event) });
            case "tokens":
              choice.unsent.push(...event.tokens);
              choice.usage = event.usage;
              return "";
            case "content":
              choice.text += event.text;
              return dataFrame({ ...next(event.text), timings: choice.usage && timingsOf(choice.usage) });
            case "finish":
              return dataFrame(chosenFields({ ...next(""), ...ending(event, index, choice.text, accepted) }, body));
            default:
              return "";
          }
        },
        closing: () => "",
      };
    },
  };
}

function piece(index: number, content: string, tokens: Sampled[], body: Shared, { lease }: Accepted) {
  const vocabulary = vocabularyOf(lease);
  const entries = body.n_probs ? tokens.map((token) => tokenLogprobs(token, vocabulary)) : undefined;
  return {
    index,
    content,
    tokens: body.stream || body.return_tokens ? tokens.map(({ token }) => token) : [],
    completion_probabilities: body.post_sampling_probs ? entries?.map(withProbabilities) : entries,
    stop: false,
  };
}

function withProbabilities({ top_logprobs: top, ...picked }: ReturnType<typeof tokenLogprobs>) {
  const plain = ({ logprob, ...token }: typeof picked) => ({ ...token, prob: Math.exp(logprob) });
  return { ...plain(picked), top_probs: top.map(plain) };
}

/** The values at the paths of `response_fields`, such as `timings/prompt_n`, each under its path. */
function chosenFields(result: object, { response_fields: paths }: Shared): object {
  if (!paths?.length) return result;
  const inside = (holder: unknown, key: string) =>
    isObject(holder) && Object.hasOwn(holder, key) ? holder[key] : undefined;
  return Object.fromEntries(paths.map((path) => [path, path.split("/").reduce<unknown>(inside, result)]));
}

const STOP_TYPES = { end: "eos", tool_calls: "eos", length: "limit", stop_string: "word" };

function ending({ finish, usage }: Outcome, index: number, text: string, { lease, replies }: Accepted) {
  const { facts, vocabulary } = abilityOf(lease, "internals").inference;
  const reply = replies[index];
  const held = usage.promptTokens + usage.generatedTokens;
  return {
    ...(reply && provenance(reply, vocabulary)),
    has_new_line: text.includes("\n"),
    stop: true,
    model: lease.name,
    stop_type: STOP_TYPES[finish.reason],
    stopping_word: finish.reason === "stop_string" ? finish.stop : "",
    truncated: held > facts.contextSize || (finish.reason === "length" && held === facts.contextSize),
    tokens_evaluated: usage.promptTokens,
    tokens_predicted: usage.generatedTokens,
    tokens_cached: usage.cachedTokens,
    timings: timingsOf(usage),
  };
}
