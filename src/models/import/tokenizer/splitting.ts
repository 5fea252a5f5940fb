import type { Checkpoint } from "../checkpoint.ts";
import { normalizers, preTokenizers, type Stage, type TokenizerFile } from "./files.ts";

const words = (digits: string) =>
  String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

const MARKED_WORDS = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

/** A pattern for words that also splits where a lower-case letter is followed by a capital. */
function casedWords(ending: string, digits: string): string {
  const [before, upper, lower] = [
    String.raw`[^\r\n\p{L}\p{N}]?`,
    String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`,
    String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`,
  ];
  const rest = String.raw` ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
  return `${before}${upper}*${lower}+${ending}|${before}${upper}+${lower}*${ending}|${digits}|${rest}`;
}
const GPT_4O = casedWords("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", String.raw`\p{N}{1,3}`);

/**
 * llama.cpp has a fixed set of named pre-tokenizers. Its converter recognises one by tokenizing a sample text. We match
 * the splitting rules instead, which also recognises a fine-tune that changed the vocabulary.
 */
const BYTE_LEVEL = [
  { name: "gpt-2", stages: ["bytes and words"], wholeWords: false },
  { name: "smollm", stages: ["single digits", "bytes and words"], wholeWords: false },
  { name: "qwen2", stages: [words(String.raw`\p{N}`), "bytes"], wholeWords: false },
  { name: "llama-bpe", stages: [words(String.raw`\p{N}{1,3}`), "bytes"], wholeWords: true },
  { name: "dbrx", stages: [words(String.raw`\p{N}{1,3}`), "bytes"], wholeWords: false },
  { name: "qwen35", stages: [MARKED_WORDS, "bytes"], wholeWords: false },
  { name: "tekken", stages: [casedWords("", String.raw`\p{N}`), "bytes"], wholeWords: true },
  // Phi-4-mini and gpt-oss differ in `wholeWords`, but llama.cpp uses one name for both.
  { name: "gpt-4o", stages: [GPT_4O, "bytes"], wholeWords: false },
  { name: "gpt-4o", stages: [GPT_4O, "bytes"], wholeWords: true },
];

/** llama.cpp's name for how a byte-level BPE tokenizer splits text. */
export function byteLevelSplitting(checkpoint: Checkpoint, tokenizer: TokenizerFile): string {
  const normalizer = normalizers(tokenizer).find(({ type }) => type !== "NFC");
  if (normalizer) throw checkpoint.unknown(`its tokenizer's normalizer ${normalizer.type}`);
  const stages = preTokenizers(tokenizer).map(describe);
  const wholeWords = tokenizer.model.ignore_merges ?? false;
  const known = BYTE_LEVEL.find((rules) => Bun.deepEquals(rules.stages, stages) && rules.wholeWords === wholeWords);
  if (!known || tokenizer.model.continuing_subword_prefix) throw checkpoint.unknown("how its tokenizer splits text");
  return known.name;
}

/** Whether this is BERT's own tokenizer, the only WordPiece that llama.cpp has. */
export function isBertTokenizer(tokenizer: TokenizerFile): boolean {
  const stages = [...normalizers(tokenizer), ...preTokenizers(tokenizer)];
  return (
    tokenizer.model.continuing_subword_prefix === "##" &&
    `${stages.map(({ type }) => type)}` === "BertNormalizer,BertPreTokenizer" &&
    stages.every(({ handle_chinese_chars }) => handle_chinese_chars !== false)
  );
}

function describe(stage: Stage): string | undefined {
  if (stage.type === "Digits" && stage.individual_digits) return "single digits";
  // Every known pattern matches all of a text, so keeping only its matches is the same as splitting at them.
  if (stage.type === "Split" && stage.behavior === (stage.invert ? "Removed" : "Isolated")) return stage.pattern?.Regex;
  if (stage.type !== "ByteLevel" || stage.add_prefix_space) return undefined;
  return stage.use_regex === false ? "bytes" : "bytes and words";
}
