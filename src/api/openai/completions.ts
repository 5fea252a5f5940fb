import { Type } from "@sinclair/typebox";
import type { Finish, PlainPrompt } from "../../chat/types.ts";
import type { Sampled } from "../../inference/generation.ts";
import { native, post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { optional } from "../http/schema.ts";
import { answer } from "../replies/answer.ts";
import type { Accepted } from "../replies/job.ts";
import { textLogprobs } from "../replies/logprobs.ts";
import { Prompts, plainPrompts } from "../replies/prompts.ts";
import { Alternatives, commonRequest } from "../replies/sampling.ts";
import { chunkWriter, costs, envelope, finishReason, responseFormat, SHARED_FIELDS } from "./envelope.ts";

const CompletionBody = Type.Object({
  prompt: Prompts,
  ...SHARED_FIELDS,
  ...optional({ logprobs: Type.Union([Alternatives, Type.Boolean()]), echo: Type.Boolean() }),
});

export const completions = post(["/v1/completions"], "Continue a text", CompletionBody, (exchange, body) => {
  const logprobs = body.logprobs === true ? 0 : body.logprobs === false ? undefined : body.logprobs;
  if (body.echo && logprobs !== undefined) {
    throw invalid("echo", "cannot be combined with logprobs: a prompt's log-probabilities are not computed");
  }
  const prompts = plainPrompts(body.prompt);
  const common = commonRequest(body, responseFormat(body));
  const builder = (index: number, accepted: Accepted) => {
    const echoed = body.echo ? prompts[Math.floor(index / (body.n ?? 1))] : undefined;
    return choiceBuilder(index, accepted, logprobs !== undefined, echoed);
  };
  return answer(exchange, {
    model: body.model,
    requests: prompts.map((input) => ({ ...common, input, logprobs })),
    copies: body.n,
    writer: chunkWriter("text_completion", body, (index, accepted) => {
      const build = builder(index, accepted);
      const unsent: Sampled[] = [];
      return (event, send) => {
        if (event.type === "tokens") unsent.push(...event.tokens);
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

/** Words the successive pieces of one choice; a whole reply is a single piece. */
function choiceBuilder(index: number, { lease }: Accepted, withLogprobs: boolean, echoed?: PlainPrompt) {
  const { vocabulary } = native(lease).inference;
  // Token ids are spelt as bytes, because a character can span several.
  const pieces = echoed?.pieces.map((piece) =>
    typeof piece === "string" ? Buffer.from(piece) : vocabulary.bytes(piece),
  );
  let echo = Buffer.concat(pieces ?? []).toString();
  let offset = 0;

  function logprobsOf(tokens: Sampled[]) {
    const entries = textLogprobs(tokens, vocabulary);
    return {
      tokens: entries.map(({ token }) => token),
      token_logprobs: entries.map(({ logprob }) => logprob),
      top_logprobs: entries.map(({ top_logprobs: top }) => {
        // Parts of characters all spell alike, and the likeliest of them keeps the key.
        const distinct = top.filter(({ token }, rank) => top.findIndex((other) => other.token === token) === rank);
        return Object.fromEntries(distinct.map(({ token, logprob }) => [token, logprob]));
      }),
      text_offset: entries.map(({ bytes }) => {
        const start = offset;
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
