import { MiB } from "../../common/support/units.ts";
import { MAX_CHARACTERS_PER_TOKEN } from "../chat/prompt/admission.ts";

/** What one request may hold. `docs/limits.md` states each figure, and a test holds the two together. */
export const LIMITS = {
  bodyBytes: 64 * MiB,
  nesting: 128,
  jsonValues: 1_100_000,
  /**
   * A prompt may have this many characters for each token of context. That is checked before tokenizing, which takes
   * seconds on a huge prompt.
   */
  charactersPerContextToken: MAX_CHARACTERS_PER_TOKEN,
  /** Text to tokenize, count or render, which need not fit the context. */
  textCharacters: 4_000_000,
  /** `n` times the prompts of a batch. */
  choices: 128,
  topLogprobs: 100,
  stopStrings: 64,
  stopCharacters: 1024,
  /** Texts in `logit_bias`, each of `stopCharacters` at most. */
  biasedTexts: 1024,
  tools: 1024,
  grammarCharacters: 1_000_000,
  schemaCharacters: 1_000_000,
  imagePixels: 64_000_000,
  /** The length of a recording to transcribe. */
  audioMinutes: 240,
  embeddingInputs: 2048,
  /** What a stream's client may leave unread before it is dropped. */
  unreadBytes: 16 * MiB,
  storedIds: 10_000,
  storedBytes: 128 * MiB,
} as const;
