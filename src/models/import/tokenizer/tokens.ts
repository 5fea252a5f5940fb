import type { Checkpoint } from "../checkpoint.ts";

/** The values of `tokenizer.ggml.token_type`, which are SentencePiece's too. */
export const TokenType = { normal: 1, unknown: 2, control: 3, userDefined: 4, unused: 5, byte: 6 } as const;

export interface Token {
  text: string;
  type: number;
  score?: number;
}

/** Matches control tokens by their spelling, since some models do not mark them as special. */
const LOOKS_SPECIAL = /^(<pad>|<mask>|<\|.*\|>|<｜.*｜>|<unused.*>)$/s;

/** A token that was added to a trained vocabulary, and that the tokenizer matches whole. */
export function addedToken({ content, special }: { content: string; special?: boolean | null }): Token {
  if (special || LOOKS_SPECIAL.test(content)) return { text: content, type: TokenType.control };
  return { text: content.replaceAll("▁", " "), type: TokenType.userDefined };
}

/** One token for each row of the embedding, which is often padded past the tokenizer's last. */
export function tokenTable(checkpoint: Checkpoint, size: number, tokens: Map<number, Token>): Token[] {
  const beyond = [...tokens].find(([id]) => id >= size);
  if (beyond) throw checkpoint.unknown(`its token ${beyond[1].text}, which is beyond vocab_size`);
  return Array.from({ length: size }, (_, id) => tokens.get(id) ?? { text: `[PAD${id}]`, type: TokenType.unused });
}

/** How byte-level BPE spells a byte: as itself if it is visible, else as the next free character from U+0100. */
export function byteLetter(byte: number): string {
  if (byte <= 32) return String.fromCharCode(256 + byte);
  if (byte >= 127 && byte <= 160) return String.fromCharCode(289 + byte - 127);
  return String.fromCharCode(byte === 173 ? 323 : byte);
}
