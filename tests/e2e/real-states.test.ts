// Thin weights with the recurrent state of Qwen3.8-27B and the window of Gemma 4 31B. Tiny models hide faults of size.
import { expect, test } from "bun:test";
import { DEFAULT_SETTINGS } from "../../src/common/inference/settings.ts";
import { GiB, MiB } from "../../src/common/support/units.ts";
import { totalOf } from "../../src/models/fit.ts";
import { planMemory } from "../../src/server/placement/plan-memory.ts";
import { startServer } from "../support/engine.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

async function stateBytes(shape, given) {
  const settings = { ...DEFAULT_SETTINGS, path: await syntheticModel(shape), device: "cpu", ...given };
  return totalOf((await planMemory(settings)).uses, "kv");
}

test.each([
  ["thin-27b", 4, []],
  ["thin-27b", 4, ["--kernels", "off"]],
  ["thin-gemma4-31b", 2, []],
])("each of %s's %i agents resumes from its last prompt %j", async (shape, agents, flags) => {
  const model = await syntheticModel(shape);
  const caches = ["--cache-ram", "0", "--cache-disk", "0"];
  const args = ["-m", model, "-c", "2048", "-np", `${agents}`, "--warm", "off", ...caches, ...flags];
  await using server = await startServer(args);
  const turn = (length: number) =>
    Promise.all(
      Array.from({ length: agents }, async (_, agent) => {
        const prompt = tokensOf(agent, 200).slice(0, length);
        return (await server.json("/completion", { prompt, n_predict: 2 })).timings.prompt_n;
      }),
    );
  // A turn adds 18 tokens, and its checkpoint lies 16 before its end. Going back any further would pass the limit.
  await turn(40);
  for (const length of [58, 76]) expect(Math.max(...(await turn(length)))).toBeLessThanOrEqual(18 + 32);
});

test("checkpoints that are copied to RAM count in the fit, one for each conversation at its real size", async () => {
  const given = { contextSize: 256, kernels: "off", draft: { kind: "none" } };
  const [one, two] = [1, 2].map((parallel) => stateBytes("thin-27b", { ...given, parallel }));
  expect(((await two) - (await one)) / MiB).toBeCloseTo(2 * 149.6, 0);
});

test("taking drafts back needs less than 1 GiB at default flags", async () => {
  const given = { contextSize: 256 };
  const [off, on] = [
    await stateBytes("thin-27b", { ...given, draft: { kind: "none" } }),
    await stateBytes("thin-27b", given),
  ];
  expect(on - off).toBeLessThan(GiB);
});
