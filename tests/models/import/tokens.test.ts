import { expect, test } from "bun:test";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { scratchFolder, startServer } from "../../support/engine.ts";
import { realCheckpoint } from "../../support/real-models.ts";
import { generateCheckpoint } from "./checkpoints.ts";

// Conversions of scratch folders would pile up in the cache that test runs share.
const CACHE = scratchFolder();

const TEXTS = [
  "What is the capital of France?",
  "I've been told he's there, 'RE you sure?",
  "3 33 333 3333 3.14 1,000,000",
  "def f(x):\n\treturn x  # two spaces\r\n\n\n   ",
  "Crème brûlée, naïve Οδός, нещо на Български",
  "我想在apple工作1314151天～ 🚀",
];

test.each([
  ["SmolLM2", () => realCheckpoint("chat"), [], "<|im_start|>user\nHi<|im_end|>"],
  ["MiniLM", () => realCheckpoint("embedding"), ["--embeddings"], "a [SEP] b"],
  ["Qwen3", () => generateCheckpoint("qwen3", scratchFolder()), [], "<|im_start|><think>Hm<|im_end|>"],
  ["Llama 3", () => generateCheckpoint("llama3", scratchFolder()), [], " Việt<|end_of_text|>"],
])("a served %s folder tokenizes as its tokenizer.json does", async (_, checkpoint, flags, marked) => {
  const folder = await checkpoint();
  const read = (name: string) => Bun.file(join(folder, name)).json();
  const reference = new Tokenizer(await read("tokenizer.json"), await read("tokenizer_config.json"));
  await using server = await startServer(["-m", folder, "-c", "512", ...flags], { env: { ENGINE_CACHE_DIR: CACHE } });
  for (const content of [...TEXTS, marked]) {
    const { tokens } = await server.json("/tokenize", { content, add_special: true });
    expect({ content, tokens }).toEqual({ content, tokens: reference.encode(content).ids });
  }
});
