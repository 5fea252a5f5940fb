import type { Inference } from "../../common/inference/inference.ts";
import { RequestError } from "../../common/support/errors.ts";

/** What embedding and reranking need of a model. */
export type Embedder = Pick<Inference, "facts" | "vocabulary" | "tokenize" | "reserve" | "embed">;

export const TOO_LONG_ADVICE =
  "split it into shorter pieces, or start the server with --truncate-inputs to have it cut";

/** Adds up the tokens of a request's list `field`, refusing by its index any entry that the model cannot take. */
export function countTokens({ facts, vocabulary }: Embedder, sequences: number[][], field: string): number {
  for (const [index, tokens] of sequences.entries()) {
    const entry = `${field}[${index}]`;
    if (tokens.length === 0) throw new RequestError("invalid", `${entry} is empty`, field);
    if (tokens.length > facts.contextSize) {
      const size = `${tokens.length} tokens, which exceeds the available context size (${facts.contextSize} tokens)`;
      throw new RequestError("overflow", `${entry} comes to ${size}: ${TOO_LONG_ADVICE}`, field);
    }
    const stray = tokens.find((token) => !Number.isInteger(token) || token < 0 || token >= vocabulary.size);
    if (stray !== undefined) {
      const problem = `${entry} holds ${stray}: token ids run from 0 to ${vocabulary.size - 1}`;
      throw new RequestError("invalid", problem, field);
    }
  }
  return sequences.reduce((total, tokens) => total + tokens.length, 0);
}

/** Which end of an overlong input to cut off, and the most tokens that may stay if fewer than the context holds. */
export interface Truncation {
  side: "start" | "end";
  tokens?: number;
  /** Is told of each input that is cut, once or twice. */
  onCut?(index: number, contextSize: number): void;
}

/** The model's input for one text, and whether part of the text was left out. */
export interface Fitted {
  tokens: number[];
  wasCut: boolean;
}

/** The tokens of each input. Those that were cut are reported. */
export function reportingCuts({ facts }: Embedder, inputs: Fitted[], truncation?: Truncation): number[][] {
  for (const [index, { wasCut }] of inputs.entries()) if (wasCut) truncation?.onCut?.(index, facts.contextSize);
  return inputs.map(({ tokens }) => tokens);
}

/** At most `most` of the tokens. */
export function cut(tokens: number[], most: number, side: Truncation["side"]): number[] {
  const kept = Math.max(0, most);
  return side === "end" ? tokens.slice(0, kept) : tokens.slice(Math.max(0, tokens.length - kept));
}
