// Tokenizers that come as `tokenizer.json` alone, against the texts and tokens that llama.cpp took from the originals.
import { expect, test } from "bun:test";
import { join } from "node:path";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { startServer } from "../../support/engine.ts";
import { cacheFolder } from "../../worker/cache/folder.ts";
import { readReference, writeCheckpoint } from "../reference/checkpoint.ts";
import { fromVocabulary, STAGES } from "./sample-tokenizers.ts";

test.each(Object.keys(STAGES))("%s", async (name) => {
  const original = join(await pristineSource(), `models/ggml-vocab-${name}.gguf`);
  // llama.cpp recorded Qwen3.5's tokens without the NFC step that `transformers` has.
  const tokenizer = await fromVocabulary(name, { ...STAGES[name], ...(name === "qwen35" && { normalizer: null }) });
  const size = Object.keys(tokenizer.model.vocab).length;
  const { config, tensors, ...rest } = await readReference("mistral");
  const { "lm_head.weight": _, ...tied } = tensors;
  const folder = await writeCheckpoint({
    ...rest,
    config: { ...config, vocab_size: size, tie_word_embeddings: true },
    tensors: { ...tied, "model.embed_tokens.weight": [[size, 64], 0, 1] },
  });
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
