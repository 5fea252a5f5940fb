import { Type } from "@sinclair/typebox";
import type { Sampled } from "../../../common/inference/generation.ts";
import type { Finish, Infill, PlainPrompt } from "../../chat/types.ts";
import { post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { vocabularyOf } from "../http/leases.ts";
import { optional } from "../http/schema.ts";
import { answer } from "../replies/answer.ts";
import type { Accepted } from "../replies/job.ts";
import { textLogprobs, tokenLogprobs } from "../replies/logprobs.ts";
import { Prompts, plainPrompts } from "../replies/prompts.ts";
import { reportsOf } from "../replies/reports.ts";
import { Alternatives, commonRequest } from "../replies/sampling.ts";
import { chunkWriter, costs, envelope, finishReason, responseFormat, SHARED_FIELDS } from "./envelope.ts";

const CompletionBody = Type.Object({
  prompt: Prompts,
  ...SHARED_FIELDS,
  ...optional({ logprobs: Type.Union([Alternatives, Type.Boolean()]), echo: Type.Boolean(), suffix: Type.String() }),
});

export const completions = post(["/v1/completions"], "Continue a text", CompletionBody, (exchange, body) => {
  const logprobs = body.logprobs === true ? 0 : body.logprobs === false ? undefined : body.logprobs;
  const prompts = plainPrompts(body.prompt);
  const { suffix, ...rest } = body;
  const scoresPrompt = body.echo && logprobs !== undefined ? true : undefined;
  const common = { ...commonRequest(rest, responseFormat(body)), ...reportsOf(body), logprobs, scoresPrompt };
  const builder = (index: number, accepted: Accepted) => {
    const echoed = body.echo ? prompts[Math.floor(index / (body.n ?? 1))] : undefined;
    return choiceBuilder(index, accepted, logprobs !== undefined, echoed);
  };
  return answer(exchange, {
    model: body.model,
    requests: prompts.map((prompt) => ({ ...common, input: suffix ? infillOf(prompt, suffix) : prompt })),
    copies: body.n,
    writer: chunkWriter("text_completion", body, (index, accepted) => {
      const build = builder(index, accepted);
      const unsent: Sampled[] = [];
      return (event, send) => {
        if (event.type === "tokens") unsent.push(...event.tokens);
        else if (event.type === "progress") send(build("", []));
        else if (event.type === "content") send(build(event.text, unsent.splice(0)));
        else if (event.type === "finish") send(build("", unsent, event.finish));
      };
    }),
    whole: (choices, accepted) => ({
      ...envelope("text_completion", accepted),
      choices: choices.map(({ transcript, finish }, index) =>
        builder(index, accepted)(transcript.text("content"), transcript.tokens, finish),
      ),
      ...costs(choices, body),
    }),
  });
});

function infillOf({ pieces }: PlainPrompt, suffix: string): Infill {
  if (pieces.some((piece) => typeof piece === "number")) throw invalid("suffix", "needs a prompt of text, not tokens");
  return { kind: "infill", prefix: pieces.join(""), suffix };
}

/** Formats the successive pieces of one choice. A reply that is not streamed is a single piece. */
function choiceBuilder(index: number, { lease, replies }: Accepted, withLogprobs: boolean, echoed?: PlainPrompt) {
  const vocabulary = vocabularyOf(lease);
  // Token ids are turned into bytes and not into text, because one character can span several tokens.
  const pieces = echoed?.pieces.map((piece) =>
    typeof piece === "string" ? Buffer.from(piece) : vocabulary.bytes(piece),
  );
  let echo = Buffer.concat(pieces ?? []).toString();
  let offset = 0;

  const { prompt, promptLogprobs } = replies[index] ?? {};
  // A prompt's first token has no log-probability, since nothing comes before it.
  const scored: Sampled[] = promptLogprobs ? [{ token: prompt?.tokens[0] ?? 0 }, ...promptLogprobs] : [];

  function logprobsOf(tokens: Sampled[]) {
    const unscored = scored.length > 0 ? 0 : -1;
    // Evaluation tools assume that the last entry is the generated token, and drop it. So when the prompt is scored, an
    // end token keeps its entry.
    const entries = promptLogprobs
      ? [...scored.splice(0), ...tokens].map((token) => tokenLogprobs(token, vocabulary))
      : textLogprobs(tokens, vocabulary);
    const hasAddedStart = vocabulary.table.adds.bos && typeof echoed?.pieces[0] === "string";
    return {
      tokens: entries.map(({ token }) => token),
      token_logprobs: entries.map(({ logprob }, at) => (at === unscored ? null : logprob)),
      top_logprobs: entries.map(({ top_logprobs: top }, at) => {
        if (at === unscored) return null;
        // Tokens that are part of a character all decode to the same text. That text is the key, so only the likeliest
        // is kept.
        const distinct = top.filter(({ token }, rank) => top.findIndex((other) => other.token === token) === rank);
        return Object.fromEntries(distinct.map(({ token, logprob }) => [token, logprob]));
      }),
      text_offset: entries.map(({ bytes }, at) => {
        const start = offset;
        if (at === unscored && hasAddedStart) return start;
        offset += bytes.filter((byte) => (byte & 0xc0) !== 0x80).length;
        return start;
      }),
    };
  }

  return (piece: string, tokens: Sampled[], finish?: Finish) => {
    const text = echo + piece;
    echo = "";
    const logprobs = withLogprobs ? logprobsOf(tokens) : null;
    return { index, text, logprobs, finish_reason: finish ? finishReason(finish) : null };
  };
}
