// A `tokenizer.json` of each kind that engine imports. Where the original cannot be downloaded, its stages are put on
// one of the real vocabularies in llama.cpp's source.
import { join } from "node:path";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { byteLetter, TokenType } from "../../../src/models/import/tokenizer/tokens.ts";
import { realCheckpoint } from "../../support/real-models.ts";

export const SAMPLES = [
  "What is the capital of France?",
  " I've been told he's there, 'RE you sure? camelCase HTTPServer's",
  "3 33 333 3333 3.14 1,000,000",
  "def f(x):\n\treturn x  # two spaces\r\n\n\n   ",
  "Crème brûlée, naïve Ångström İstanbul ıŞık Straße Łódź MÜNCHEN приветМир",
  "Tiếng Việt có nhiều dấu",
  "Οδός άλφα, нещо на Български, йод и ёж, Հայերեն, ქართული",
  "我想在apple工作1314151天～ 🚀 豈 \uf900",
  "がぎぐ パン ｶﾞｷﾞ、東京。",
  "사과 수건 안녕하세요",
  "दिन दान क़िला हिन्दी, বাংলা ভাষা, தமிழ் மொழி, తెలుగు, മലയാളം, ਪੰਜਾਬੀ, සිංහල",
  "ภาษาไทยน้ำ ພາສາລາວ ភាសាខ្មែរ မြန်မာ བོད་སྐད",
  "اَلْعَرَبِيَّةُ آمن می\u200cخواهم שָׁלוֹם አማርኛ",
  "👩\u200d👩\u200d👧 ❤\ufe0f 1\ufe0f\u20e3 🇩🇪 a ≠ b € © ﬁn Ω K",
  "soft\u00adhyphen no\u00a0break\u3000wide\u2028line zero\u200bwidth form\ffeed next\u0085line \ufffd \ue000",
  `${"ab".repeat(50)} ${"ab".repeat(51)}-end`,
];

const spaces = { type: "Replace", pattern: { String: " " }, content: "▁" };
const metaspace = (prepend_scheme: string) => ({ type: "Metaspace", replacement: "▁", prepend_scheme, split: false });
const bytes = { type: "ByteLevel", add_prefix_space: false, use_regex: false };
const splitAt = (Regex: string) => ({
  type: "Sequence",
  pretokenizers: [{ type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false }, bytes],
});

const CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const SPACE = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;
const words = (digits: string, marks = "") =>
  String.raw`${CONTRACTION}|[^\r\n\p{L}\p{N}]?${marks ? `[\\p{L}${marks}]` : "\\p{L}"}+|${digits}| ?[^\s\p{L}${marks}\p{N}]+[\r\n]*|${SPACE}`;
const casedWords = (ending: string, digits: string) =>
  String.raw`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+${ending}|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*${ending}|${digits}| ?[^\s\p{L}\p{N}]+[\r\n/]*|${SPACE}`;
const [DIGIT, DIGITS] = [String.raw`\p{N}`, String.raw`\p{N}{1,3}`];

/** The stages of the tokenizers whose vocabularies are in llama.cpp's source, by the names that they have there. */
export const STAGES = {
  "llama-spm": { normalizer: { type: "Sequence", normalizers: [{ type: "Prepend", prepend: "▁" }, spaces] } },
  "gemma-4": {
    normalizer: spaces,
    pre_tokenizer: { type: "Split", pattern: { String: " " }, behavior: "MergedWithPrevious" },
  },
  qwen35: { normalizer: { type: "NFC" }, pre_tokenizer: splitAt(words(DIGIT, String.raw`\p{M}`)) },
};

/** As `transformers` derives them from SentencePiece's scores: every way to make each piece, best piece first. */
function mergesByScore(texts: string[], scores: number[]): string[][] {
  const known = new Set(texts);
  return [...texts.keys()]
    .sort((a, b) => scores[b] - scores[a])
    .flatMap((id) => Array.from(texts[id], (_, at) => [texts[id].slice(0, at), texts[id].slice(at)]))
    .filter((pair) => pair.every((part) => known.has(part)));
}

const NO_STAGES = { normalizer: null, pre_tokenizer: null, post_processor: null, decoder: null };

/** The `tokenizer.json` of one of llama.cpp's vocabularies. */
export async function fromVocabulary(name: string, stages = STAGES[name], flags = {}) {
  const { metadata } = await readGguf(join(await pristineSource(), `models/ggml-vocab-${name}.gguf`));
  const column = (key: string) => metadata.array(`tokenizer.ggml.${key}`);
  const [texts, types] = [column("tokens"), column("token_type")];
  return {
    ...NO_STAGES,
    ...stages,
    added_tokens: texts.flatMap((content, id) =>
      types[id] === TokenType.control ? { id, content, special: true, normalized: false, ...flags } : [],
    ),
    model: {
      type: "BPE",
      byte_fallback: name !== "qwen35",
      vocab: Object.fromEntries(texts.map((text, id) => [text, id])),
      merges: column("merges") ?? mergesByScore(texts, column("scores")),
    },
  };
}

/** A small byte-level tokenizer that merges any two neighbouring bytes of the samples, and so shows each split. */
function merging(pre_tokenizer: object, { normalizer = null, ignore_merges = false, flags = {} } = {}) {
  const letters = Array.from(Buffer.from(SAMPLES.join("") + SAMPLES.join("").normalize("NFD")), byteLetter);
  const merges = [...new Set(letters.slice(1).map((letter, at) => `${letters[at]} ${letter}`))];
  const all = Array.from({ length: 256 }, (_, byte) => byteLetter(byte));
  const texts = [...all, ...merges.map((merge) => merge.replace(" ", ""))];
  const vocab = Object.fromEntries(texts.map((text, id) => [text, id]));
  const added_tokens = [{ id: texts.length, content: "<think>", special: false, normalized: false, ...flags }];
  return {
    ...NO_STAGES,
    normalizer,
    pre_tokenizer,
    added_tokens,
    model: { type: "BPE", vocab, merges, ignore_merges },
  };
}

const published = async (kind) => Bun.file(join(await realCheckpoint(kind), "tokenizer.json")).json();

export const TOKENIZERS = {
  MiniLM: () => published("embedding"),
  async "a cased BERT"() {
    const tokenizer = await published("embedding");
    return { ...tokenizer, normalizer: { ...tokenizer.normalizer, lowercase: false } };
  },
  SmolLM2: () => published("chat"),
  "GPT-2": () => merging({ ...bytes, use_regex: true }),
  Qwen2: () => merging(splitAt(words(DIGIT)), { normalizer: { type: "NFC" } }),
  "Qwen3.5": () => merging(STAGES.qwen35.pre_tokenizer, STAGES.qwen35),
  "Llama 3": () => merging(splitAt(words(DIGITS)), { ignore_merges: true }),
  "Phi-4": () => merging(splitAt(words(DIGITS)), { flags: { lstrip: true, rstrip: true } }),
  "Mistral's Tekken": () => merging(splitAt(casedWords("", DIGIT)), { ignore_merges: true }),
  "gpt-oss": () => merging(splitAt(casedWords(`${CONTRACTION}?`, DIGITS)), { ignore_merges: true }),
  "Llama 2": () => fromVocabulary("llama-spm"),
  "Phi-3": () => fromVocabulary("llama-spm", undefined, { rstrip: true }),
  "Mistral 7B": () => fromVocabulary("llama-spm", { pre_tokenizer: metaspace("first") }),
  "Metaspace before each text": () => fromVocabulary("llama-spm", { pre_tokenizer: metaspace("always") }),
  "Gemma 4": () => fromVocabulary("gemma-4"),
};
