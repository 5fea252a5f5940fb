import { UserError } from "../../common/support/errors.ts";
import { type Entries, Metadata, typed } from "../gguf/metadata.ts";
import { readGguf } from "../gguf/read.ts";
import { byteLetter, TokenType } from "../import/tokenizer/tokens.ts";
import { WORDS } from "./words.ts";

const TOKENS = "tokenizer.ggml.tokens";
const TYPES = "tokenizer.ggml.token_type";
const SCORES = "tokenizer.ggml.scores";

/** The control tokens of every tiny model, so that any drafter or projector fits any of them. */
export const MARKERS = {
  start: "<|endoftext|>",
  turnStart: "<|im_start|>",
  turnEnd: "<|im_end|>",
  mask: "<|mask|>",
  separator: "<|separator|>",
  qwenImageStart: "<|vision_start|>",
  qwenImageEnd: "<|vision_end|>",
  gemmaImageStart: "<start_of_image>",
  gemmaImageEnd: "<end_of_image>",
};

export const CHATML = [
  "{% for message in messages %}",
  "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}",
  "{% endfor %}",
  "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}",
].join("");

/** A tokenizer's metadata, to which tokens can be added. */
export class Vocabulary {
  private constructor(private readonly metadata: Metadata) {}

  /** Byte-level BPE in which token N is byte N, followed by the benchmark's words and the markers. */
  static small(): Vocabulary {
    const space = byteLetter(32);
    const prefixes = WORDS.flatMap((word) => [...word].map((_, last) => space + word.slice(0, last + 1)));
    const merged = [...new Set(prefixes)];
    const tokens = [...Array.from({ length: 256 }, (_, byte) => byteLetter(byte)), ...merged];
    const merges = merged.map((token) => `${token.slice(0, -1)} ${token.slice(-1)}`);
    const vocabulary = new Vocabulary(
      new Metadata([
        ["tokenizer.ggml.model", typed.string("gpt2")],
        ["tokenizer.ggml.pre", typed.string("qwen2")],
        [TOKENS, typed.array("string", tokens)],
        [TYPES, typed.array("i32", Array(tokens.length).fill(TokenType.normal))],
        ["tokenizer.ggml.merges", typed.array("string", merges)],
        ["tokenizer.ggml.add_bos_token", typed.bool(false)],
      ]),
    );
    vocabulary.addControlTokens(Object.values(MARKERS));
    vocabulary.assign("bos", MARKERS.start);
    vocabulary.assign("eos", MARKERS.turnEnd);
    return vocabulary;
  }

  /** The tokenizer of any GGUF file. */
  static async read(path: string): Promise<Vocabulary> {
    const { metadata } = await readGguf(path);
    if (!metadata.length(TOKENS)) throw new UserError(`${path} holds no vocabulary: name a text model's GGUF file`);
    return new Vocabulary(new Metadata([...metadata].filter(([key]) => key.startsWith("tokenizer."))));
  }

  get size(): number {
    return this.#list(TOKENS).length;
  }

  get entries(): Entries {
    return [...this.metadata];
  }

  /** Appends those of `texts` that are not tokens yet. */
  addControlTokens(texts: string[]): void {
    const added = [...new Set(texts)].filter((text) => !this.#list(TOKENS).includes(text));
    this.#append(added, TokenType.control);
  }

  /**
   * Appends ordinary tokens until there are `size`. Each spells a few of the vocabulary's words, usually two, so that a
   * reply which is sent back as text does not tokenize to many times its length.
   */
  padTo(size: number): void {
    const known = new Set(this.#list(TOKENS).map(String));
    const words = [...known].filter((text) => /^[Ġ▁][a-z]{3,}$/.test(text));
    const missing = size - this.size;
    if (missing > 0 && words.length < 2) {
      throw new UserError(
        `the vocabulary has no words to make ${missing} more tokens of: give --vocab a Qwen GGUF file`,
      );
    }
    const fillers: string[] = [];
    for (let number = words.length; fillers.length < missing; number++) {
      const text = spell(number, words);
      if (!known.has(text)) fillers.push(text);
    }
    this.#append(fillers, TokenType.normal);
  }

  /** Gives a token one of GGUF's roles: `bos`, `mask`. */
  assign(role: string, text: string): void {
    this.metadata.set(`tokenizer.ggml.${role}_token_id`, typed.u32(this.#list(TOKENS).indexOf(text)));
  }

  /** The tokens that are anything but printable ASCII, spaces and line ends. */
  unprintable(): number[] {
    const types = this.#list(TYPES);
    return this.#list(TOKENS).flatMap((text, id) =>
      types[id] === TokenType.normal && /^[ -~ĠĊ▁]+$/.test(`${text}`) ? [] : id,
    );
  }

  #append(texts: string[], type: number): void {
    this.metadata.set(TOKENS, typed.array("string", [...this.#list(TOKENS), ...texts]));
    this.metadata.set(TYPES, typed.array("i32", [...this.#list(TYPES), ...texts.map(() => type)]));
    if (this.metadata.has(SCORES)) {
      this.metadata.set(SCORES, typed.array("f32", [...this.#list(SCORES), ...texts.map(() => 0)]));
    }
  }

  #list(key: string) {
    return this.metadata.array(key) ?? [];
  }
}

/** Writes `number` with `words` as its digits. */
function spell(number: number, words: string[]): string {
  const higher = Math.floor(number / words.length);
  return `${higher > 0 ? spell(higher, words) : ""}${words[number % words.length]}`;
}
