/** What a token is, as bits. */
export const TokenFlag = { control: 1, end: 2, userDefined: 4 } as const;

/** Tokens with a fixed role; a role that the model lacks is absent. */
export type SpecialTokens = Partial<
  Record<"bos" | "eos" | "sep" | "fimPrefix" | "fimSuffix" | "fimMiddle" | "fimRepository" | "fimSeparator", number>
>;

/** A model's tokens as plain data, so that the front process can spell them without native code. */
export interface VocabularyTable {
  /** Every token's bytes, end to end. Token `t` runs from `offsets[t]` to `offsets[t + 1]`. */
  bytes: Uint8Array;
  offsets: Uint32Array;
  flags: Uint8Array;
  special: SpecialTokens;
  /** Which tokens the tokenizer adds around a text. */
  adds: { bos: boolean; eos: boolean; sep: boolean };
}

export class Vocabulary {
  constructor(readonly table: VocabularyTable) {}

  get size(): number {
    return this.table.flags.length;
  }

  get special(): SpecialTokens {
    return this.table.special;
  }

  /** A token's bytes, which may be part of a character. A control token gives its spelling. */
  bytes(token: number): Uint8Array {
    return this.table.bytes.subarray(this.table.offsets[token], this.table.offsets[token + 1]);
  }

  /** The text of some tokens, control tokens spelt out. */
  text(tokens: readonly number[]): string {
    return Buffer.concat(tokens.map((token) => this.bytes(token))).toString();
  }

  /** The tokens that pass a test, in rising order. */
  tokensWhere(passes: (token: number) => boolean): number[] {
    const tokens: number[] = [];
    for (let token = 0; token < this.size; token++) if (passes(token)) tokens.push(token);
    return tokens;
  }

  isControl(token: number): boolean {
    return ((this.table.flags[token] ?? 0) & TokenFlag.control) !== 0;
  }

  /** Whether the token is ordinary text that the tokenizer always matches whole, such as Qwen's `<think>`. */
  isUserDefined(token: number): boolean {
    return ((this.table.flags[token] ?? 0) & TokenFlag.userDefined) !== 0;
  }

  /** Whether the tokenizer finds the token by its spelling, before it merges the text around it. */
  isAdded(token: number): boolean {
    return this.isControl(token) || this.isUserDefined(token);
  }

  /** Whether the token ends a generation. */
  isEnd(token: number): boolean {
    return ((this.table.flags[token] ?? 0) & TokenFlag.end) !== 0;
  }
}
