// Tokenizers that come as `tokenizer.json` alone, against the texts and tokens that llama.cpp took from the originals.
import { expect, test } from "bun:test";
import { join } from "node:path";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { TokenType } from "../../../src/models/import/tokenizer/tokens.ts";
import { startServer } from "../../support/engine.ts";
import { cacheFolder } from "../../worker/cache/folder.ts";
import { readReference, writeCheckpoint } from "../reference/checkpoint.ts";

const spaces = { type: "Replace", pattern: { String: " " }, content: "▁" };
const QWEN35 = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

const STAGES = {
  "llama-spm": { normalizer: { type: "Sequence", normalizers: [{ type: "Prepend", prepend: "▁" }, spaces] } },
  "gemma-4": {
    normalizer: spaces,
    pre_tokenizer: { type: "Split", pattern: { String: " " }, behavior: "MergedWithPrevious" },
  },
  qwen35: {
    pre_tokenizer: {
      type: "Sequence",
      pretokenizers: [
        { type: "Split", pattern: { Regex: QWEN35 }, behavior: "Isolated" },
        { type: "ByteLevel", use_regex: false },
      ],
    },
  },
};

/** As `transformers` derives them from SentencePiece's scores: every way to make each piece, best piece first. */
function mergesByScore(texts: string[], scores: number[]): string[][] {
  const known = new Set(texts);
  return [...texts.keys()]
    .sort((a, b) => scores[b] - scores[a])
    .flatMap((id) => Array.from(texts[id], (_, at) => [texts[id].slice(0, at), texts[id].slice(at)]))
    .filter((pair) => pair.every((part) => known.has(part)));
}

test.each(Object.entries(STAGES))("%s", async (name, stages) => {
  const original = join(await pristineSource(), `models/ggml-vocab-${name}.gguf`);
  const { metadata } = await readGguf(original);
  const column = (key: string) => metadata.array(`tokenizer.ggml.${key}`);
  const [texts, types] = [column("tokens"), column("token_type")];
  const { config, tensors, ...rest } = await readReference("mistral");
  const { "lm_head.weight": _, ...tied } = tensors;
  const folder = await writeCheckpoint({
    ...rest,
    config: { ...config, vocab_size: texts.length, tie_word_embeddings: true },
    tensors: { ...tied, "model.embed_tokens.weight": [[texts.length, 64], 0, 1] },
  });
  const tokenizer = {
    ...stages,
    added_tokens: texts.flatMap((content, id) =>
      types[id] === TokenType.control ? { id, content, special: true } : [],
    ),
    model: {
      type: "BPE",
      byte_fallback: name !== "qwen35",
      vocab: Object.fromEntries(texts.map((text, id) => [text, id])),
      merges: column("merges") ?? mergesByScore(texts, column("scores")),
    },
  };
  await Bun.write(join(folder, "tokenizer.json"), JSON.stringify(tokenizer));

  // The conversion of a scratch folder would stay for ever in the cache that test runs share.
  await using server = await startServer(["-m", folder, "--device", "cpu", "-c", "256"], { env: cacheFolder().env });
  const samples = (await Bun.file(`${original}.inp`).text()).split("\n__ggml_vocab_test__\n").slice(0, -1);
  const expected = (await Bun.file(`${original}.out`).text()).split("\n");
  for (const [index, content] of samples.entries()) {
    const { tokens } = await server.json("/tokenize", { content, parse_special: false });
    expect(tokens.join(" "), content).toBe(expected[index].trim());
  }
  expect(samples.length).toBeGreaterThan(40);
});
