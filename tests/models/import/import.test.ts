import { describe, expect, test } from "bun:test";
import { cpSync, existsSync, readdirSync, rmSync, statSync, truncateSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { UserError } from "../../../src/common/support/errors.ts";
import { readFacts } from "../../../src/models/facts.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { convertFloats } from "../../../src/models/import/floats.ts";
import { importCheckpoint } from "../../../src/models/import/import.ts";
import { realCheckpoint, realModel } from "../../support/real-models.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { type Generated, generateCheckpoint, safetensors } from "./checkpoints.ts";
import digests from "./converter-digests.json";
import { digestOf } from "./digest.ts";

const originals: Partial<Record<Generated, string>> = {};

/** A copy of a generated checkpoint, to change at will. */
async function checkpoint(name: Generated): Promise<string> {
  originals[name] ??= await generateCheckpoint(name, scratchFolder());
  const folder = join(scratchFolder(), name);
  cpSync(originals[name], folder, { recursive: true });
  return folder;
}

const convert = (folder: string, quantization?: string) =>
  importCheckpoint({ folder, origin: folder, quantization, root: join(dirname(folder), "cache") });

async function edit(folder: string, file: string, fields: object): Promise<void> {
  const path = join(folder, file);
  await Bun.write(path, JSON.stringify({ ...(await Bun.file(path).json()), ...fields }));
}

async function settingsOf(path: string) {
  const { metadata } = await readGguf(path);
  return Object.fromEntries(
    [...metadata].flatMap(([key, { type, value }]) => (type === "array" ? [] : [[key, value]])),
  );
}

// compare-converter.ts records the digests from what llama.cpp's converter writes.
describe("tensors and tokens equal those from llama.cpp's converter", () => {
  test.each([
    [
      "qwen2",
      {
        "qwen2.rope.scaling.type": "yarn",
        "qwen2.rope.scaling.original_context_length": 32768,
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.add_bos_token": false,
        "tokenizer.ggml.eos_token_id": 151645,
      },
    ],
    ["qwen3", { "qwen3.attention.key_length": 32, "qwen3.rope.freq_base": 1e6, "general.sampling.top_k": 20 }],
    [
      "llama3",
      {
        "tokenizer.ggml.pre": "llama-bpe",
        "tokenizer.ggml.add_bos_token": true,
        "tokenizer.ggml.bos_token_id": 128000,
      },
    ],
    ["llama2", { "tokenizer.ggml.model": "llama", "llama.rope.scaling.factor": 2, "llama.attention.head_count_kv": 2 }],
  ] as const)("a generated %s checkpoint", async (name, settings) => {
    const { path } = await convert(await checkpoint(name));
    expect(await digestOf(path)).toBe(digests[name]);
    expect(await settingsOf(path)).toMatchObject(settings);
  });

  test.each(["chat", "embedding", "reranker", "vision"] as const)("the real %s model", async (kind) => {
    const { path, projector } = await realModel(kind);
    expect(await digestOf(path)).toBe(digests[kind]);
    expect(projector && (await digestOf(projector))).toBe(kind === "vision" ? digests.projector : undefined);
  });
});

test("a checkpoint is converted once, and again after it is saved anew", async () => {
  const folder = await checkpoint("llama2");
  const [{ path }, same] = await Promise.all([convert(folder), convert(folder)]);
  const wide = await convert(folder, "f32");
  expect(same.path).toBe(path);
  expect(Object.keys((await readFacts(wide.path)).tensorTypes)).toEqual(["F32"]);
  const { ctimeMs } = statSync(path);
  expect(statSync((await convert(folder)).path).ctimeMs).toBe(ctimeMs);

  await Bun.write(join(folder, "chat_template.jinja"), "a new template");
  expect((await settingsOf((await convert(folder)).path))["tokenizer.chat_template"]).toBe("a new template");
  expect(existsSync(wide.path)).toBe(false);
});

test("a checkpoint is converted again after a change that keeps its files' sizes and dates", async () => {
  const folder = await checkpoint("llama2");
  const file = join(folder, "chat_template.jinja");
  for (const template of ["one template", "two template"]) {
    await Bun.write(file, template);
    utimesSync(file, 1000, 1000);
    expect((await settingsOf((await convert(folder)).path))["tokenizer.chat_template"]).toBe(template);
  }
});

test("a token that an older fine-tune lists only in added_tokens.json is kept", async () => {
  const folder = await checkpoint("llama2");
  await Bun.write(join(folder, "added_tokens.json"), JSON.stringify({ "<|im_end|>": 31999 }));
  await edit(folder, "tokenizer_config.json", { eos_token: "<|im_end|>" });
  const { metadata } = await readGguf((await convert(folder)).path);
  expect(metadata.array("tokenizer.ggml.tokens")?.[31999]).toBe("<|im_end|>");
  expect(metadata.number("tokenizer.ggml.eos_token_id")).toBe(31999);
});

test("BF16 rounds to nearest even", () => {
  const values = Float32Array.of(1 + 2 ** -8, 1 + 3 * 2 ** -8, -1 - 2 ** -8 - 2 ** -20);
  const rounded = convertFloats(values.buffer, "F32", "BF16").buffer;
  expect([...convertFloats(rounded, "BF16", "F32")]).toEqual([1, 1 + 2 ** -6, -1 - 2 ** -7]);
});

describe("what would have to be guessed is refused, naming llama.cpp's converter", () => {
  const refusal = (cause: string) => new RegExp(`${RegExp.escape(cause)}.*convert_hf_to_gguf\\.py$`);

  test.each([
    ["config.json", { architectures: ["FalconForCausalLM"] }, "FalconForCausalLM"],
    ["config.json", { quantization_config: { quant_method: "awq" } }, "already quantized"],
    ["config.json", { rope_scaling: { rope_type: "dynamic", factor: 2 } }, "dynamic"],
    ["config.json", { rope_scaling: { type: "linear", factor: 2, mscale: 3 } }, "mscale"],
    ["config.json", { partial_rotary_factor: 0.5 }, "partial_rotary_factor"],
    ["config.json", { use_sliding_window: true }, "use_sliding_window"],
    ["config.json", { hidden_act: "relu" }, "hidden_act"],
    ["config.json", { rms_norm_eps: undefined }, "missing rms_norm_eps"],
    ["config.json", { vocab_size: 151000 }, "beyond vocab_size"],
    ["tokenizer.json", { pre_tokenizer: { type: "ByteLevel", add_prefix_space: true } }, "splits text"],
    ["tokenizer.json", { pre_tokenizer: { type: "Metaspace" } }, "kind of tokenizer"],
    ["tokenizer.json", { normalizer: { type: "Lowercase" } }, "Lowercase"],
  ])("%s with %j", async (file, fields, cause) => {
    const folder = await checkpoint("qwen2");
    await edit(folder, file, fields);
    await expect(convert(folder)).rejects.toThrow(refusal(cause));
  });

  test("a tensor that the family does not have", async () => {
    const folder = await checkpoint("llama2");
    await Bun.write(join(folder, "model.safetensors"), safetensors([["model.extra.weight", [4]]], "F32"));
    await expect(convert(folder)).rejects.toThrow(refusal("extra.weight"));
  });

  test("an embedder with a projection after its pooling", async () => {
    const folder = join(scratchFolder(), "embedder");
    cpSync(await realCheckpoint("embedding"), folder, { recursive: true, dereference: true });
    await Bun.write(join(folder, "modules.json"), JSON.stringify([{ type: "models.Dense", path: "2_Dense" }]));
    await expect(convert(folder)).rejects.toThrow(refusal("Dense"));
  });
});

test("an untied model without its head is refused", async () => {
  const folder = await checkpoint("qwen2");
  await edit(folder, "config.json", { tie_word_embeddings: false });
  await expect(convert(folder)).rejects.toThrow("no weights for output.weight");
});

const SHARD = "model-00002-of-00003.safetensors";

test.each([
  [SHARD, "is missing", (path: string) => rmSync(path)],
  [SHARD, "is truncated", (path: string) => truncateSync(path, statSync(path).size - 1)],
  [SHARD, "is a Git LFS pointer", (path: string) => Bun.write(path, "version https://git-lfs.github.com/spec/v1")],
  [SHARD, "is not a safetensors file", (path: string) => Bun.write(path, "<html>Not found</html>")],
  ["config.json", "is not valid JSON", (path: string) => Bun.write(path, "{")],
])("%s that %s is named, and nothing is kept", async (file, cause, damage) => {
  const folder = await checkpoint("qwen3");
  await damage(join(folder, file));
  const error = await convert(folder).catch((error) => error);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toStartWith(`${file} of ${folder} ${cause}`);
  expect(readdirSync(dirname(folder))).toEqual(["qwen3"]);
});
