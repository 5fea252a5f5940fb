import { expect, test } from "bun:test";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { agreement } from "../../src/qualify/check/agreement.ts";
import { COMPARED_TOKENS, predict } from "../../src/qualify/check/predictions.ts";
import { trialOn } from "../backend/double.ts";
import { scratchFolder } from "../support/engine.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const prompt = (length: number) => tokensOf(length, length);

/**
 * Predictions for short sequences in a pool that a long one has filled: one alone, and then three at once, of which one
 * grows past 256 cells. The double gets the graph that Vulkan would, and tells the bounds in it.
 */
async function besideLongPrompt(path: string, variables: Record<string, string> = {}) {
  const log = join(scratchFolder(), "bounds.log");
  writeFileSync(log, "");
  const settings = { path, contextSize: 8192, parallel: 5 };
  await using trial = await trialOn("rocm", settings, 3 * COMPARED_TOKENS, { DOUBLE_BOUND_LOG: log, ...variables });
  await predict(trial, [prompt(6400)]);
  const logits = [...(await predict(trial, [prompt(100)], 1)), ...(await predict(trial, [60, 90, 260].map(prompt), 2))];
  return { logits, bounds: [...new Set(readFileSync(log, "utf8").split("\n").filter(Boolean))] };
}

test.each(["dense", "hybrid", "mrope", "sliding"] as const)(
  "tokens that gather their own cells predict as a pass over the pool does: %s",
  async (shape) => {
    const path = await syntheticModel(shape);
    const gathered = await besideLongPrompt(path);
    const passed = await besideLongPrompt(path, { LLAMA_KV_GATHER_DISABLE: "1" });
    expect(gathered.bounds).toEqual(expect.arrayContaining(["1 256", "16 256", "3 256", "3 512"]));
    expect(passed.bounds).toEqual([]);
    expect(agreement(gathered.logits, passed.logits).klDivergence).toBeLessThan(0.001);
  },
);
