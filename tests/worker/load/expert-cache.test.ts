import { expect, test } from "bun:test";
import { DEFAULT_SETTINGS } from "../../../src/common/inference/settings.ts";
import type { LoadLimits, LoadSpec } from "../../../src/common/protocol/load.ts";
import { DoesNotFit } from "../../../src/common/support/errors.ts";
import { GiB } from "../../../src/common/support/units.ts";
import { readFacts } from "../../../src/models/facts.ts";
import { WeightsDoNotFit } from "../../../src/models/fit.ts";
import { BUILT_IN } from "../../../src/runtime/embedded.ts";
import type { Estimate } from "../../../src/worker/load/estimate.ts";
import { fitWithExperts } from "../../../src/worker/load/expert-cache.ts";
import { mixture } from "../../support/mixtures.ts";

const path = await mixture("plain");
const model = await readFacts(path);
const TOO_LARGE = new WeightsDoNotFit("no room", true);

/** The KV cache takes all that may be taken. */
const NEED = { pool: "RAM", kv: 6 * GiB, bytes: 8 * GiB, free: 8.75 * GiB };

/** Plans a mixture that meets this refusal unless it has an expert cache. */
function plan(refusal: DoesNotFit, { runtime = BUILT_IN, limits }: { runtime?: string; limits?: LoadLimits } = {}) {
  const target = { runtime: { manifest: { name: runtime } } };
  const spec = { target, model, settings: { ...DEFAULT_SETTINGS, path } } as LoadSpec;
  return fitWithExperts(spec, limits, async (spec) => {
    if (!spec.settings.expertCache) throw refusal;
    return { spec, memory: { contextSize: 65_536, needs: [NEED] } } as Estimate;
  });
}

test("a cache is chosen for weights that cannot fit, and only advised where there is another way", async () => {
  expect((await plan(TOO_LARGE)).grows).toBe(true);
  await expect(plan(new DoesNotFit("lower --ctx-size"))).rejects.toThrow(/lower --ctx-size, or .* --expert-cache$/);
});

test("a context of engine's own choosing leaves half of the room to the cache", async () => {
  expect((await plan(TOO_LARGE)).spec.settings.contextSize).toBe(32_768);
});

test("the pool is asked to unload its other models before a cache is chosen", async () => {
  await expect(plan(TOO_LARGE, { limits: { sharesMemory: true } })).rejects.toMatchObject({ hopeless: false });
});

test("an added runtime gets no cache", async () => {
  await expect(plan(TOO_LARGE, { runtime: "rocm" })).rejects.toBe(TOO_LARGE);
});
