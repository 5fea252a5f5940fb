import type { Run } from "../../inference/generation.ts";
import type { Vocabulary } from "../../inference/vocabulary.ts";
import type { Finish, ReplyEvent } from "../types.ts";
import { AnswerStops, type InlineReasoning } from "./answer-stops.ts";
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
  /** The control tokens that are spelt out for the parser. */
  preserved: ReadonlySet<number>;
  parser?: Parser;
}

/** A run's tokens as events. Each token is read by itself, so how they are grouped in steps changes no text. */
export async function* replyEvents(run: Run, vocabulary: Vocabulary, reading: Reading): AsyncGenerator<ReplyEvent> {
  const speller = new TokenText(vocabulary, reading.preserved, reading.stops);
  const reader = new ReplyReader(reading.parser);
  const answer = reading.answerStops?.length
    ? new AnswerStops(reading.answerStops, reading.inlineReasoning)
    : undefined;
  const outbox = answer ?? reader.deltas;
  let generatedTokens = 0;
  let ended = false;
  let stop: string | undefined;
  try {
    for await (const step of run) {
      let used = 0;
      for (const { token } of step) {
        const scanned = speller.push(token);
        const parsing = reader.push(scanned.text);
        if (parsing) await parsing;
        used++;
        ended = vocabulary.isEnd(token);
        stop = answer?.push(reader.deltas.take()) ?? scanned.stop;
        if (stop !== undefined) break;
      }
      generatedTokens += used;
      if (used > 0) yield { type: "tokens", tokens: used === step.length ? step : step.slice(0, used) };
      if (stop !== undefined) break;
      for (const event of outbox.take()) yield event;
    }
    const last = stop === undefined ? speller.end() : { text: "", stop };
    await reader.end(last.text);
    stop = answer?.end(reader.deltas.take()) ?? last.stop;
    yield* outbox.take();
    const { promptTokens } = reading;
    const usage = { ...run.progress, promptTokens, generatedTokens, reasoningTokens: reader.reasoningTokens };
    yield { type: "finish", finish: finishOf(ended, stop, outbox.hasToolCalls), usage };
  } finally {
    reading.parser?.release();
  }
}

function finishOf(ended: boolean, stop: string | undefined, hasToolCalls: boolean): Finish {
  if (!ended && stop === undefined) return { reason: "length" };
  if (hasToolCalls) return { reason: "tool_calls" };
  return stop === undefined ? { reason: "end" } : { reason: "stop_string", stop };
}
