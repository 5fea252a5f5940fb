import type { Vocabulary } from "../../../common/inference/vocabulary.ts";

/** Offsets in a prompt's text, in bytes. */
export interface Stretch {
  start: number;
  end: number;
}

/** A text is looked for by this many of its first characters. */
const HEAD = 128;

/** A run of characters that no template escapes, long enough not to occur by chance. */
const PLAIN_RUN = /[^"'\\<>&\p{Cc}]{12,}/u;

/** A search that fails reads the rest of the prompt, so each kind of search is given up after this many failures. */
const MOST_FAILURES = 32;

/** The text that a prompt's tokens spell, and which token each byte is in. An image's cells spell nothing. */
export class PromptText {
  private readonly bytes: Buffer;
  /** Where each token begins, and then where the last one ends. */
  private readonly offsets: Uint32Array;
  private readonly failures = { verbatim: 0, escaped: 0 };

  constructor(tokens: readonly number[], vocabulary: Vocabulary) {
    // The table is read directly, since an array for each of a million tokens would stall other clients' streams.
    const { bytes, offsets } = vocabulary.table;
    const lengthOf = (token: number) =>
      token < 0 ? 0 : Math.max(0, (offsets[token + 1] ?? 0) - (offsets[token] ?? 0));
    this.bytes = Buffer.alloc(tokens.reduce((sum, token) => sum + lengthOf(token), 0));
    this.offsets = new Uint32Array(tokens.length + 1);
    let length = 0;
    tokens.forEach((token, index) => {
      const start = offsets[token] ?? 0;
      for (let byte = start; byte < start + lengthOf(token); byte++) this.bytes[length++] = bytes[byte] ?? 0;
      this.offsets[index + 1] = length;
    });
  }

  offsetOf(token: number): number {
    return this.offsets[token] ?? this.bytes.length;
  }

  /** The index of the token that holds the byte at `offset`. */
  tokenAt(offset: number): number {
    let [low, high] = [0, this.offsets.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.offsetOf(middle) <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** Where a text first stands from `from` on. If the template has altered it, only a piece near its start is found. */
  find(text: string, from: number): Stretch | undefined {
    const head = text.slice(0, HEAD).replace(/\p{Cs}$/u, "");
    const found = this.search(head, from, "verbatim");
    if (!found) return this.search(head.match(PLAIN_RUN)?.[0] ?? "", from, "escaped");
    const whole = Buffer.from(text);
    const end = found.start + whole.length;
    return this.bytes.subarray(found.start, end).equals(whole) ? { start: found.start, end } : found;
  }

  /** Where a text last begins, at or before `offset`. */
  lastBefore(text: string, offset: number): number {
    return this.bytes.lastIndexOf(text.slice(0, HEAD), offset);
  }

  private search(text: string, from: number, kind: keyof PromptText["failures"]): Stretch | undefined {
    if (text === "" || this.failures[kind] >= MOST_FAILURES) return undefined;
    const start = this.bytes.indexOf(text, from);
    if (start >= 0) return { start, end: start + Buffer.byteLength(text) };
    this.failures[kind]++;
    return undefined;
  }
}
