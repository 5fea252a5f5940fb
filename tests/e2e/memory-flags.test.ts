import { expect, test } from "bun:test";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { GiB } from "../../src/common/support/units.ts";
import { hostMemory } from "../../src/common/system/memory.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { writeGgufHeader } from "../../src/models/gguf/write.ts";
import { imported, readReference } from "../models/reference/checkpoint.ts";
import { runEngine, scratchFolder, startServer } from "../support/engine.ts";
import { workerOf } from "../support/processes.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const gemma = await imported(await readReference("gemma4-shared"));
const request = { prompt: "one two", n_predict: 8, temperature: 0, ignore_eos: true, return_tokens: true };

/** The same model with a table of embeddings for each layer that is larger than the RAM. Its weights are a hole. */
async function withHugeTable(): Promise<string> {
  const { metadata, tensors } = await readGguf(gemma);
  const [layers, tokens] = [4, 2 ** 17];
  const width = 32 * Math.ceil((hostMemory().total + GiB) / (4 * layers * tokens) / 32);
  const shapes: [RegExp, number[]][] = [
    [/^per_layer_token_embd/, [layers * width, tokens]],
    [/^per_layer_model_proj/, [64, layers * width]],
    [/^per_layer_proj_norm/, [width]],
    [/^token_embd/, [64, tokens]],
    [/\.inp_gate/, [64, width]],
    [/\.proj\./, [width, 64]],
  ];
  metadata.set("gemma4.embedding_length_per_layer_input", typed.u32(width));
  const texts = [...metadata.array("tokenizer.ggml.tokens")];
  metadata.set(
    "tokenizer.ggml.tokens",
    typed.array(
      "string",
      Array.from({ length: tokens }, (_, id) => texts[id] ?? `[${id}]`),
    ),
  );
  metadata.delete("tokenizer.ggml.token_type");
  const resized = tensors.map((tensor) => ({
    ...tensor,
    shape: shapes.find(([name]) => name.test(tensor.name))?.[1] ?? tensor.shape,
  }));
  const path = join(scratchFolder(), "huge.gguf");
  await writeGgufHeader(path, [...metadata], resized);
  // Frequencies are divided by these.
  const { offset, bytes } = (await readGguf(path)).tensors.find(({ name }) => name === "rope_freqs.weight");
  await using file = await open(path, "r+");
  await file.write(new Float32Array(bytes / 4).fill(1), 0, bytes, offset);
  return path;
}

test("a table that fits no other way stays on disk, and the model serves", async () => {
  const flags = ["-m", await withHugeTable(), "--device", "cpu", "-c", "256", "-ub", "32", "--spec-type", "none"];
  const refused = await runEngine(["serve", ...flags, "--lazy-mode", "off", "--port", "0"]);
  expect(refused.code, refused.stderr).toBe(3);
  await using server = await startServer(flags);
  expect((await server.json("/completion", request)).tokens).toHaveLength(8);
});

test("--lazy-mode on changes no reply", async () => {
  const replies = [];
  for (const mode of ["on", "off"]) {
    await using server = await startServer(["-m", gemma, "--device", "cpu", "-c", "256", "--no-mmap", "-lzm", mode]);
    expect(server.log()).not.toContain("ignoring");
    replies.push((await server.json("/completion", request)).tokens);
  }
  expect(replies[0]).toEqual(replies[1]);
});

test("Flash-Next's n-gram table stays in the file, and a prompt of several chunks gets the same reply", async () => {
  const flags = ["-m", await syntheticModel("flash-next"), "-c", "512", "-ub", "64", "--no-mmap"];
  const [replies, mapped] = [[], []];
  for (const more of [[], ["--lazy-mode", "off"]]) {
    await using server = await startServer([...flags, ...more]);
    replies.push((await server.json("/completion", { ...request, prompt: tokensOf("a", 300) })).tokens);
    mapped.push((await Bun.file(`/proc/${await workerOf(server)}/maps`).text()).includes("flash-next.gguf"));
  }
  expect(replies[0]).toEqual(replies[1]);
  expect(mapped).toEqual([true, false]);
});

test.each(["flash-next", "deepseek4"])("without our kernels, %s gets a pool for each slot", async (shape) => {
  const route = async (kernels: string) =>
    (await runEngine(["route", "-m", await syntheticModel(shape), "-dev", "cpu", "-c", "512", "--kernels", kernels]))
      .stdout;
  expect(await route("auto")).toContain("shared");
  expect(await route("off")).toContain("divided");
});

test("a warning of llama.cpp's that bears on replies is shown, once", async () => {
  const override = ["--override-kv", "qwen3.attention.layer_norm_rms_epsilon=int:1"];
  await using server = await startServer([
    "-m",
    await syntheticModel("dense"),
    "--device",
    "cpu",
    "-c",
    "256",
    ...override,
  ]);
  expect(server.log().match(/llama\.cpp warns: .*Bad metadata override/g)).toHaveLength(1);
});
