import { describe, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buildPeer } from "../../scripts/build/peer.ts";
import { run } from "../../scripts/build/shell.ts";
import { fileSha256 } from "../../src/common/support/hash.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { readGguf, readTensor } from "../../src/models/gguf/read.ts";
import { writeGguf } from "../../src/models/gguf/write.ts";
import { HADAMARD_STAMP, rotatedTensors, weightKind } from "../../src/models/hadamard/stamp.ts";
import { latentAttentionModel } from "../models/hadamard/architectures.ts";
import { quantized } from "../models/hadamard/variants.ts";
import { runEngine, scratchFolder, spawnEngine, until } from "../support/engine.ts";
import { realCheckpoint, realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { PASSAGE } from "../tools/quality/judged.ts";

async function importanceMatrix(model: string, format: string): Promise<string> {
  const path = join(scratchFolder(), `imatrix.${format}`);
  const flags = ["-m", model, "-f", PASSAGE, "-o", path, "-c", "64", "--chunks", "2", "-t", "1", "-dev", "none"];
  await run([join(await buildPeer(), "llama-imatrix"), ...flags, "--output-format", format]);
  return path;
}

async function tensorData(path: string, name: string) {
  const tensor = (await readGguf(path)).tensors.find((each) => each.name === name);
  if (!tensor) throw new Error(`${path} has no ${name}`);
  return readTensor(tensor);
}

async function typesByKind(path: string) {
  return Object.fromEntries((await readGguf(path)).tensors.map(({ name, type }) => [weightKind(name), type]));
}

/** Runs a quantization that must fail and leave nothing, and returns its one line. */
async function refusal(source: string, ...flags: string[]): Promise<string> {
  const folder = scratchFolder();
  const { code, stderr } = await runEngine(["quantize", source, join(folder, "out.gguf"), ...flags]);
  expect(code).not.toBe(0);
  expect(readdirSync(folder)).toEqual([]);
  return stderr.trim().split("\n").at(-1) ?? "";
}

describe("an ordinary type", () => {
  test.each(["none", "gguf", "dat"])("has the tensors that llama-quantize writes (imatrix: %s)", async (format) => {
    const source = await syntheticModel("moe");
    const flags = format === "none" ? [] : ["--imatrix", await importanceMatrix(source, format)];
    const theirs = join(scratchFolder(), "theirs.gguf");
    await run([join(await buildPeer(), "llama-quantize"), ...flags, source, theirs, "Q4_K_M", "1"]);
    const ours = await quantized(source, "q4_k_m", ...flags);
    for (const { name } of (await readGguf(theirs)).tensors) {
      expect(await tensorData(ours, name)).toEqual(await tensorData(theirs, name));
    }
  });

  test("that needs an importance matrix says so", async () => {
    expect(await refusal(await syntheticModel("dense"), "--type", "iq2_xs")).toContain("--imatrix");
  });
});

describe("--hadamard", () => {
  test("stamps the file, and makes exactly the rotated kinds Q4_0", async () => {
    const path = await quantized(await syntheticModel("hybrid-mtp"), "q4_0", "--hadamard");
    const gguf = await readGguf(path);
    expect(gguf.metadata.get(HADAMARD_STAMP)).toEqual(typed.i32(32));
    const attention = ["attn_q", "attn_k", "attn_v", "attn_output", "attn_qkv", "attn_gate"];
    expect(new Set(rotatedTensors(gguf).map(({ name }) => weightKind(name)))).toEqual(
      new Set([...attention, "ffn_gate", "ffn_up", "ffn_down", "ssm_alpha", "ssm_beta"]),
    );
    expect(await typesByKind(path)).toMatchObject({ output: "Q6_K", ssm_out: "Q5_K", "nextn.eh_proj": "Q8_0" });
  });

  test("stores each block times H[r][c] = (-1)^popcount(r & c) / sqrt(32)", async () => {
    const [source, name] = [await syntheticModel("dense"), "blk.0.attn_q.weight"];
    const weights = new Float32Array((await tensorData(source, name)).buffer, 0, 32);
    const block = new DataView((await tensorData(await quantized(source, "q4_0", "--hadamard"), name)).buffer);
    const scale = block.getFloat16(0, true);
    for (let row = 0; row < 32; row++) {
      const sign = (column: number) => (-1) ** (row & column).toString(2).replaceAll("0", "").length;
      const exact = weights.reduce((sum, weight, column) => sum + sign(column) * weight, 0) / Math.sqrt(32);
      const stored = (((block.getUint8(2 + (row % 16)) >> (row < 16 ? 0 : 4)) & 15) - 8) * scale;
      expect(Math.abs(stored - exact)).toBeLessThanOrEqual(Math.abs(scale));
    }
  });

  test("writes the same file from shards and on several threads", async () => {
    const whole = await quantized(await syntheticModel("moe"), "q4_0", "--hadamard");
    const split = await quantized(await syntheticModel("moe", { shards: 3 }), "q4_0", "--hadamard", "-t", "3");
    for (const { name } of (await readGguf(whole)).tensors) {
      expect(await tensorData(split, name)).toEqual(await tensorData(whole, name));
    }
  });

  test("weighs a column by the mean importance of its block", async () => {
    const [source, name] = [await syntheticModel("dense"), "blk.0.attn_q.weight"];
    async function weightedBy(importance: (column: number) => number) {
      const path = join(scratchFolder(), "imatrix.gguf");
      await writeGguf(
        path,
        [],
        [
          {
            name: `${name}.in_sum2`,
            type: "F32",
            shape: [256],
            chunks: () => [Float32Array.from({ length: 256 }, (_, column) => importance(column))],
          },
          { name: `${name}.counts`, type: "F32", shape: [1], chunks: () => [Float32Array.of(1)] },
        ],
      );
      return tensorData(await quantized(source, "q4_0", "--hadamard", "--imatrix", path), name);
    }
    const even = await weightedBy(() => 1);
    expect(await weightedBy((column) => (column % 32 === 5 ? 32 : 0))).toEqual(even);
    expect(await tensorData(await quantized(source, "q4_0", "--hadamard"), name)).not.toEqual(even);
  });

  test("reads a safetensors folder, and keeps its tied embedding at Q8_0", async () => {
    const path = await quantized(await realCheckpoint("chat"), "q4_0", "--hadamard");
    expect(await typesByKind(path)).toMatchObject({ token_embd: "Q8_0", ffn_down: "Q4_0" });
  });

  test("refuses another type, a quantized source, and a model that would not run", async () => {
    const flags = ["--type", "q4_0", "--hadamard"];
    expect(await refusal(await syntheticModel("dense"), "--type", "q8_0", "--hadamard")).toContain("needs --type q4_0");
    expect(await refusal(await syntheticModel("dense", { type: "Q4_0" }), ...flags)).toContain("is already Q4_0");
    expect(await refusal(await syntheticModel("recurrent"), ...flags)).toContain("no weights of a kind to rotate");
    expect(await refusal(await syntheticModel("sliding-projector"), ...flags)).toContain("leave out --hadamard");
    expect(await refusal(await latentAttentionModel(), ...flags)).toContain("cannot run Hadamard-rotated files");
  });
});

test("a rotated file is refused as a source", async () => {
  const rotated = await syntheticModel("dense", { type: "Q4_0", hadamard: true });
  expect(await refusal(rotated, "--type", "q8_0")).toContain("start from the unrotated model");
});

test("bad arguments are refused by name", async () => {
  const model = await syntheticModel("dense");
  expect(await refusal(model, "--type", "q9")).toContain("--type takes one of F32, F16");
  expect(await refusal(PASSAGE, "--type", "q8_0")).toContain("is not a GGUF file");
  expect(await refusal(model, "--type", "q4_0", "--imatrix", PASSAGE)).toContain("is not an importance matrix");
  expect(await refusal(model, "--type", "q4_0", "--imatrix", model)).toContain("is not an importance matrix");
});

test("an existing file is never replaced", async () => {
  const path = await quantized(await syntheticModel("dense"), "q8_0");
  const before = await fileSha256(path);
  expect((await runEngine(["quantize", path, path, "--type", "q4_0"])).stderr).toContain("already exists");
  expect(await fileSha256(path)).toBe(before);
});

test.each(["SIGINT", "SIGKILL"] as const)("%s leaves no file behind", async (signal) => {
  const [folder, { path }] = [scratchFolder(), await realModel("chat")];
  const child = spawnEngine(["quantize", path, join(folder, "out.gguf"), "--type", "iq4_nl", "-t", "1"]);
  await until(() => readdirSync(folder).length > 0);
  child.kill(signal);
  await child.exited;
  await until(() => readdirSync(folder).length === 0);
  expect(child.signalCode).toBe(signal);
});
