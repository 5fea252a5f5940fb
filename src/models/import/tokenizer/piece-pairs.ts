// SentencePiece's BPE as `tokenizer.json` spells it, for a checkpoint without `tokenizer.model`.
import type { Checkpoint } from "../checkpoint.ts";
import { mergesOf, normalizers, preTokenizers, type TokenizerFile } from "./files.ts";
import { type Token, TokenType } from "./tokens.ts";

/** Gemma's tokenizer only writes spaces as ▁. Llama's also puts one before the text. */
export function piecePairStyle(file: TokenizerFile): "gemma" | "llama" | undefined {
  if (!file.model.byte_fallback) return undefined;
  const stages = [...normalizers(file), ...preTokenizers(file)]
    // Gemma's split at spaces has no effect, because every space has already been replaced.
    .filter(({ type, pattern }) => type !== "Split" || pattern?.String !== " ")
    .filter(({ type, split }) => type !== "Metaspace" || !split);
  if (stages.some(({ type, pattern }) => type === "Replace" && pattern?.String !== " ")) return undefined;
  const types = `${stages.map(({ type }) => type)}`;
  if (types === "Replace") return "gemma";
  return types === "Prepend,Replace" || types === "Metaspace" ? "llama" : undefined;
}

/**
 * Scores the pieces by the rank of their merges. llama.cpp always joins the pair that makes the highest-scoring piece,
 * so it then merges in the original order.
 */
export function scoredPieces(checkpoint: Checkpoint, file: TokenizerFile): Map<number, Token> {
  const merges = mergesOf(file);
  if (merges.length === 0) throw checkpoint.unknown("a tokenizer without merges");
  const ranks = new Map(merges.map((pair, rank) => [pair.join(""), rank] as const).reverse());
  const pieces = Object.entries(file.model.vocab).map(([text, id]): [number, Token] => {
    const type = /^<0x[0-9A-F]{2}>$/.test(text) ? TokenType.byte : TokenType.normal;
    return [id, { text, type, score: -(ranks.get(text) ?? merges.length) }];
  });
  return new Map(pieces);
}
