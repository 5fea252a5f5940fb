import { expect, test } from "bun:test";
import { runEngine } from "../support/engine.ts";
import { runPeerPerplexity } from "../support/peer-perplexity.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { judged, PASSAGE } from "../tools/quality/judged.ts";

async function peerPerplexity(model: string, ...flags: string[]): Promise<number> {
  const { stdout } = await runPeerPerplexity(model, ...flags);
  // It prints the running figure after each chunk, as `[2]16.2834,`.
  return Number([...stdout.matchAll(/\[\d+\]([\d.]+),/g)].at(-1)?.[1]);
}

test("perplexity is within 0.5% of llama-perplexity's", async () => {
  const [{ path }, flags] = [await realModel("chat", "F16"), ["-c", "160", "--chunks", "2"]];
  const { perplexity, tokens } = await judged(path, path, ...flags);
  expect(tokens).toBe(2 * 79);
  expect(Math.abs(perplexity / (await peerPerplexity(path, ...flags)) - 1)).toBeLessThan(0.005);
});

test("and so it is for a model that starts each text with a token of its own", async () => {
  const [path, flags] = [await syntheticModel("dense", { vocabulary: "llama-spm" }), ["-c", "64", "--chunks", "3"]];
  const { perplexity } = await judged(path, path, ...flags);
  expect(Math.abs(perplexity / (await peerPerplexity(path, ...flags)) - 1)).toBeLessThan(0.005);
});

test.each(["dense", "hybrid", "sliding"] as const)("a %s model does not diverge from itself", async (shape) => {
  const model = await syntheticModel(shape);
  expect(await judged(model, model, "-c", "300")).toMatchObject({ klDivergence: 0, sameTopToken: 1, device: "CPU" });
});

test("a quantized KV cache applies to the model and not to its base", async () => {
  const model = await syntheticModel("dense");
  const [plain, quantized] = [await judged(model, model), await judged(model, model, "-ctk", "q4_0")];
  expect(quantized.basePerplexity).toBe(plain.basePerplexity);
  expect(quantized.klDivergence).toBeGreaterThan(0);
});

test("without --json it prints the three figures", async () => {
  const model = await syntheticModel("dense");
  const { stdout } = await runEngine(["quality", "-m", model, "--base", model, "--text", PASSAGE, "-t", "1"]);
  expect(stdout).toMatch(/^Perplexity .*\nKL divergence +0\.000000.*\nSame top token +100\.0%/);
});

test("what cannot be compared is refused", async () => {
  const [model, other] = [await syntheticModel("dense"), await syntheticModel("dense", { vocabulary: "llama-spm" })];
  const { path: encoder } = await realModel("embedding");
  await expect(judged(model, other)).rejects.toThrow("different vocabularies");
  await expect(judged(model, model, "-c", "8192")).rejects.toThrow("lower --ctx-size");
  await expect(judged(encoder, encoder, "-c", "64")).rejects.toThrow("has no perplexity");
  await expect(judged(model, model, "--text", "absent.txt")).rejects.toThrow("there is no such file");
  expect(await runEngine(["quality", "-m", model])).toMatchObject({ code: 2, stdout: "" });
});
