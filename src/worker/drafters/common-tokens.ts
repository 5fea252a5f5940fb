import type { TokenGap } from "../../runtime/kernels/kernels.ts";

/** A vocabulary lists tokens about in the order of their frequency. The special ones are often among its last. */
const KEPT = { firstShare: 1 / 3, last: 1024, step: 256 };

/** Below this size, a head's output matrix is a small part of its pass. */
const LEAST_VOCABULARY = 32_768;

/** A head drafts from the common tokens alone while less than this share of a sequence's latest tokens are others. */
const RARE = { share: 1 / 16, latest: 256 };

const NO_GAP: TokenGap = { start: 0, end: 0 };

/**
 * The tokens that an MTP head can leave out of its next drafts, which spares it two thirds of its output matrix. There
 * are none if one of the sequences often has such a token, as text in many languages does.
 */
export function rareTokens(vocabularySize: number, sequences: readonly { tokens?: readonly number[] }[]): TokenGap {
  const rounded = (token: number) => KEPT.step * Math.floor(token / KEPT.step);
  const [start, end] = [rounded(KEPT.firstShare * vocabularySize), rounded(vocabularySize - KEPT.last)];
  const isCommon = ({ tokens = [] }: (typeof sequences)[number]) => {
    const latest = tokens.slice(-RARE.latest);
    return latest.filter((token) => token >= start && token < end).length < RARE.share * latest.length;
  };
  return vocabularySize >= LEAST_VOCABULARY && sequences.every(isCommon) ? { start, end } : NO_GAP;
}
