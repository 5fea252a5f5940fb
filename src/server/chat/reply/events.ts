import type { Run } from "../../../common/inference/generation.ts";
import type { Vocabulary } from "../../../common/inference/vocabulary.ts";
import type { Finish, LineLimits, Place, ReplyEvent } from "../types.ts";
import { AnswerStops, type InlineReasoning } from "./answer-stops.ts";
import { LineLimiter } from "./line-limiter.ts";
import { type Parser, ReplyReader } from "./reader.ts";
import { TokenText } from "./token-text.ts";

/** How to read the tokens of one reply. */
export interface Reading {
  promptTokens: number;
  stops: string[];
  /** Stop strings that count only in the answer. */
  answerStops?: string[];
  /** Present when reasoning is left in the content. */
  inlineReasoning?: InlineReasoning;
  /** The control tokens whose text the parser needs. The others are left out of the reply's text. */
  preserved: ReadonlySet<number>;
  parser?: Parser;
  lineLimits?: LineLimits;
  reportsUsage?: boolean;
  /** The part of the request that a token of the prompt comes from. */
  placeOf?(token: number): Place;
}

/**
 * Turns a run's tokens into events. Tokens are read one at a time, so their grouping into steps cannot change the text.
 */
export async function* replyEvents(run: Run, vocabulary: Vocabulary, reading: Reading): AsyncGenerator<ReplyEvent> {
  const speller = new TokenText(vocabulary, reading.preserved, reading.stops);
  const reader = new ReplyReader(reading.parser);
  const answer = reading.answerStops?.length
    ? new AnswerStops(reading.answerStops, reading.inlineReasoning)
    : undefined;
  const outbox = answer ?? reader.deltas;
  const lines = reading.lineLimits && new LineLimiter(reading.lineLimits, () => run.progress.generationMs);
  const { promptTokens } = reading;
  let generatedTokens = 0;
  const usage = () => ({ ...run.progress, promptTokens, generatedTokens, reasoningTokens: reader.reasoningTokens });
  let announced = false;
  let ended = false;
  let limited = false;
  let stop: string | undefined;
  try {
    for await (const step of run) {
      if (step.length === 0) {
        const now = usage();
        // An empty step reports progress on the prompt. As in llama-server, the first report counts only cached tokens.
        if (!announced) yield { type: "progress", processedTokens: now.cachedTokens, usage: { ...now, promptMs: 0 } };
        announced = true;
        yield { type: "progress", processedTokens: now.processedTokens ?? 0, usage: now };
      }
      let used = 0;
      for (const { token } of step) {
        const scanned = speller.push(token);
        const allowed = lines?.push(scanned.text);
        const parsing = reader.push(allowed?.text ?? scanned.text);
        if (parsing) await parsing;
        used++;
        limited = allowed?.reached ?? false;
        ended = vocabulary.isEnd(token) && !limited;
        stop = answer?.push(scanned.text, reader.deltas.take()) ?? (limited ? undefined : scanned.stop);
        if (limited || stop !== undefined) break;
      }
      generatedTokens += used;
      const tokens = used === step.length ? step : step.slice(0, used);
      if (used > 0) yield { type: "tokens", tokens, ...(reading.reportsUsage && { usage: usage() }) };
      if (limited || stop !== undefined) break;
      for (const event of outbox.take()) yield event;
    }
    const last = stop === undefined && !limited ? speller.end() : { text: "", stop };
    await reader.end(last.text);
    stop = answer?.end(reader.deltas.take()) ?? last.stop;
    yield* outbox.take();
    const { partedAt } = run.progress;
    const partedIn = partedAt === undefined ? undefined : reading.placeOf?.(partedAt);
    yield { type: "finish", finish: finishOf(ended, stop, outbox.hasToolCalls), usage: { ...usage(), partedIn } };
  } finally {
    reading.parser?.release();
  }
}

function finishOf(ended: boolean, stop: string | undefined, hasToolCalls: boolean): Finish {
  if (!ended && stop === undefined) return { reason: "length" };
  if (hasToolCalls) return { reason: "tool_calls" };
  return stop === undefined ? { reason: "end" } : { reason: "stop_string", stop };
}
