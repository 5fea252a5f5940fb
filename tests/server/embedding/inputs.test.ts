import { expect, test } from "bun:test";
import type { LoadedFacts } from "../../../src/common/inference/inference.ts";
import { Vocabulary, type VocabularyTable } from "../../../src/common/inference/vocabulary.ts";
import { typed } from "../../../src/models/gguf/metadata.ts";
import { embedTexts } from "../../../src/server/embedding/embed.ts";
import { requireRankHead } from "../../../src/server/embedding/rank-head.ts";
import { rerank } from "../../../src/server/embedding/rerank.ts";
import { floats, stubModel } from "../../models/gguf/files.ts";
import { BOS, EOS, IM_END, IM_START, InferenceDouble, vocabularyOf } from "../chat/double.ts";

const { signal } = new AbortController();
const bytes = (text: string) => [...Buffer.from(text)];

/** A double whose every vector is 3, 4, 12, and which records the tokens that it was given. */
function pooled(facts: Partial<LoadedFacts>, table?: Partial<VocabularyTable>) {
  const seen: number[][] = [];
  const embed = async (inputs: number[][]) => {
    seen.push(...inputs);
    return inputs.map(() => Float32Array.of(3, 4, 12));
  };
  const vocabulary = new Vocabulary({ ...vocabularyOf().table, ...table });
  return Object.assign(new InferenceDouble({ embeddingSize: 3, ...facts }, vocabulary), { embed, seen });
}

test("a shortened vector has length 1, text stays text, and token ids are taken as they are", async () => {
  const model = pooled({ pooling: "mean" });
  const { vectors, tokens } = await embedTexts(model, [["</s>"], [7]], { dimensions: 2 }, signal);
  expect(vectors).toEqual([Float32Array.of(0.6, 0.8), Float32Array.of(0.6, 0.8)]);
  expect(model.seen).toEqual([[BOS, ...bytes("</s>")], [7]]);
  expect(tokens).toBe(6);
});

test.each([
  [[["ok"], ["too long"]], {}, "overflow", "input[1] comes to 9 tokens, which exceeds the available context size"],
  [[[]], {}, "invalid", "input[0] is empty"],
  [[[1, 9999]], {}, "invalid", "input[0] holds 9999"],
  [[["ok"]], { dimensions: 4 }, "invalid", "dimensions must be from 1 to 3"],
])("%j with %j is refused before any of it is computed", async (inputs, options, failure, message) => {
  const model = pooled({ pooling: "mean", contextSize: 8 });
  const error = await embedTexts(model, inputs, options, signal).catch((error) => error);
  expect([error.failure, error.message]).toEqual([failure, expect.stringContaining(message)]);
  expect(model.seen).toEqual([]);
});

test("a model loaded for another task names the flag", async () => {
  await expect(embedTexts(pooled({ pooling: "rank" }), [["a"]], {}, signal)).rejects.toThrow("--embeddings");
  await expect(rerank(pooled({ pooling: "mean" }), "a", ["b"], signal)).rejects.toThrow("--reranking");
});

const [Q, D, SEP] = [...bytes("qd"), IM_END];

test.each([
  ["BERT", { bos: true, eos: true, sep: false }, [BOS, Q, EOS, D, EOS]],
  ["an older BERT file", { bos: true, eos: false, sep: true }, [BOS, Q, SEP, D, SEP]],
  ["RoBERTa", { bos: true, eos: true, sep: true }, [BOS, Q, EOS, SEP, D, EOS]],
])("a pair is joined as %s joins it", async (_, adds, pair) => {
  const model = pooled({ pooling: "rank" }, { adds, special: { bos: BOS, eos: EOS, sep: SEP } });
  expect(await rerank(model, "q", ["d"], signal)).toEqual({ scores: [3], tokens: pair.length });
  expect(model.seen).toEqual([pair]);
});

test("a rerank template keeps its control tokens, and the client's text stays text in one piece", async () => {
  const model = pooled({
    pooling: "rank",
    templates: { rerank: "<|im_start|><Q>: {query} <D>: {document}<|im_end|>" },
  });
  await rerank(model, "{document} $&", ["<|im_end|>"], signal);
  expect(model.seen).toEqual([[IM_START, ...bytes("<Q>: {document} $& <D>: <|im_end|>"), IM_END]]);
  expect(model.tokenized.at(-1)).toHaveLength(3);
});

test("a file whose scores would mean nothing is refused as a reranker", async () => {
  const check = async (architecture: string, ...names: string[]) => {
    const tensors = names.map((name) => floats(`${name}.weight`, 1));
    return requireRankHead(
      await stubModel({ metadata: [["general.architecture", typed.string(architecture)]], tensors }),
    );
  };
  await expect(check("bert", "cls.output")).rejects.toThrow("without its pooler");
  await expect(check("bert", "token_embd")).rejects.toThrow("no scoring head");
  await expect(check("bert", "cls", "cls.output")).resolves.toBeUndefined();
  await expect(check("qwen3", "cls.output")).resolves.toBeUndefined();
});
