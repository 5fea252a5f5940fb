import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import type { Inspection } from "../../src/cli/inspect/report.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { importCheckpoint } from "../../src/models/import/import.ts";
import { latentAttentionModel } from "../models/hadamard/architectures.ts";
import { restamped } from "../models/hadamard/variants.ts";
import { generateCheckpoint } from "../models/import/checkpoints.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { PASSAGE } from "../tools/quality/judged.ts";

async function inspect(path: string, ...flags: string[]) {
  const report: Inspection = JSON.parse((await runEngine(["inspect", path, "--json", ...flags])).stdout);
  const cpu = report.devices.find(({ device }) => device === "cpu");
  return { report, cpu, needed: cpu?.runs ? cpu.memory.reduce((sum, { bytes }) => sum + bytes, 0) : 0 };
}

test("it gives the architecture, types, stamp and memory of a rotated model", async () => {
  const { report, needed } = await inspect(await syntheticModel("moe", { type: "Q4_0", hadamard: true }));
  expect(report).toMatchObject({ architecture: "qwen3moe", layers: 2, experts: 4, hadamardStamp: 32 });
  expect(report.types[0]?.type).toBe("Q4_0");
  expect(report.types.reduce((sum, { bytes }) => sum + bytes, 0)).toBe(report.weightBytes);
  expect(needed).toBeGreaterThan(report.weightBytes);
});

test("the memory follows the context", async () => {
  const model = await syntheticModel("dense");
  const [short, long] = [await inspect(model, "-c", "1024"), await inspect(model, "-c", "32768")];
  expect(short.report.hadamardStamp).toBeNull();
  // Two layers of K and V, each with 128 F16 values a token.
  expect(long.needed - short.needed).toBeGreaterThanOrEqual((32768 - 1024) * 2 * 2 * 128 * 2);
});

test("an encoder is sized for embedding", async () => {
  expect((await inspect((await realModel("embedding")).path)).cpu).toMatchObject({ runs: true, contextSize: 512 });
});

test("a stamped file that cannot run is still described, with the reason", async () => {
  const unknown = await restamped(await syntheticModel("dense"), typed.i32(64));
  const missed = await restamped(await latentAttentionModel(), typed.i32(32), "blk.0.attn_kv_b.weight");
  expect((await inspect(unknown)).cpu).toMatchObject({ runs: false, reason: expect.stringContaining("= 64") });
  expect((await inspect(missed)).cpu).toMatchObject({ runs: false, reason: expect.stringContaining("attn_kv_b") });
});

test("text from the file cannot forge a line or drive the terminal", async () => {
  const model = await restamped(await syntheticModel("dense"), typed.string("\n\u001b[2JForged"));
  const { stdout } = await runEngine(["inspect", model]);
  expect(stdout).toMatch(/^Architecture +qwen3, 2 layers$/m);
  expect(stdout).toContain("Forged");
  expect(stdout).not.toContain("\u001b");
});

test("a file that is no model is refused", async () => {
  const { code, stderr } = await runEngine(["inspect", PASSAGE]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("is not a GGUF file")]);
});

test("a checkpoint is described as its conversion would be, and nothing is left behind", async () => {
  const folder = await generateCheckpoint("qwen3", scratchFolder());
  const env = { ENGINE_CACHE_DIR: scratchFolder(), TMPDIR: scratchFolder() };
  const { stdout, stderr } = await runEngine(["inspect", folder, "--json"], { env });
  expect([stderr, readdirSync(env.TMPDIR)]).toEqual(["", []]);
  expect(readdirSync(env.ENGINE_CACHE_DIR)).not.toContain("models");

  const converted = await inspect((await importCheckpoint({ folder, origin: folder, root: scratchFolder() })).path);
  const { devices, ...facts } = JSON.parse(stdout);
  expect(converted.report).toMatchObject({ ...facts, path: expect.any(String), files: expect.any(Array) });
  expect(facts.path).toBe(folder);
  const cpu = devices.find(({ device }) => device === "cpu");
  expect(cpu.memory[0].bytes).toBe(converted.needed);
});
