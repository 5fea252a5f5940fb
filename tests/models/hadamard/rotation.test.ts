import { describe, expect, test } from "bun:test";
import { typed } from "../../../src/models/gguf/metadata.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { runPeerPerplexity } from "../../support/peer-perplexity.ts";
import { realModel } from "../../support/real-models.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { ON_SOFTWARE_DEVICE, SOFTWARE_DRIVER } from "../../support/vulkan.ts";
import { judged, judgedWith } from "../../tools/quality/judged.ts";
import { latentAttentionModel, sharedExpertModel } from "./architectures.ts";
import { quantized, restamped } from "./variants.ts";

const rotated = (source: string) => quantized(source, "q4_0", "--hadamard");
const divergence = async (model: string, base: string) => (await judged(model, base, "--chunks", "1")).klDivergence;

test("a real model is about as good rotated as in plain Q4_0, and garbage with the rotation withheld", async () => {
  const { path: base } = await realModel("chat", "F16");
  const [h32, plain] = [await rotated(base), await quantized(base, "q4_0")];
  const typesOf = async (path: string) => new Map((await readGguf(path)).tensors.map(({ name, type }) => [name, type]));
  expect(await typesOf(h32)).toEqual(await typesOf(plain));

  const twoChunks = ["-c", "128", "--chunks", "2"];
  const [ours, reference] = [await judged(h32, base, ...twoChunks), await judged(plain, base, ...twoChunks)];
  expect(ours.klDivergence).toBeLessThan(1.3 * reference.klDivergence);

  const withheld = await judged(await restamped(h32, undefined), base, "-c", "32", "--chunks", "1");
  expect(withheld.perplexity).toBeGreaterThan(100 * withheld.basePerplexity);
});

const MODELS = {
  dense: () => syntheticModel("dense"),
  moe: () => syntheticModel("moe"),
  "shared-expert": sharedExpertModel,
  "delta-net": () => syntheticModel("hybrid"),
  "delta-net with an MTP layer that is not loaded": () => syntheticModel("hybrid-mtp"),
  "sliding-window": () => syntheticModel("sliding"),
  zaya: () => syntheticModel("zaya"),
};

test.each(Object.entries(MODELS))("a generated model is rotated: %s", async (_, make) => {
  const base = await make();
  const h32 = await rotated(base);
  // Q4_0 costs these models of random weights up to about 0.2.
  expect(await divergence(h32, base)).toBeLessThan(0.3);
  expect(await divergence(await restamped(h32, undefined), base)).toBeGreaterThan(1);
});

test("so is Zamba2, whose random weights lose ten times as much in any Q4_0", async () => {
  const base = await syntheticModel("zamba2");
  const h32 = await rotated(base);
  const limit = 1.3 * (await divergence(await quantized(base, "q4_0"), base));
  expect(await divergence(h32, base)).toBeLessThan(limit);
  expect(await divergence(await restamped(h32, undefined), base)).toBeGreaterThan(Math.max(1, 2 * limit));
});

const { ON_GPU } = process.env;

// A few tokens and many are rotated by different kernels.
describe.skipIf(!ON_GPU && !SOFTWARE_DRIVER).each(["8", "128"])("in batches of %s tokens", (tokens) => {
  test.each(["shared-expert", "delta-net"] as const)("Vulkan agrees with the CPU on a %s model", async (name) => {
    const h32 = await rotated(await MODELS[name]());
    // Left to choose, engine would first time each of its kernels, which takes minutes on a software device.
    const devices = ["--device", "vulkan", "--kernels", "on", "--base-device", "cpu"];
    const flags = [...devices, "-c", tokens, "--chunks", "3"];
    const verdict = await judgedWith(ON_GPU ? {} : ON_SOFTWARE_DEVICE, h32, h32, ...flags);
    expect(verdict).toMatchObject({ device: "Vulkan0", baseDevice: "CPU" });
    expect(verdict.klDivergence).toBeLessThan(0.02);
  });
});

describe("the runtime itself refuses", () => {
  async function complaint(model: string): Promise<string> {
    const { code, stderr } = await runPeerPerplexity(model);
    expect(code).toBe(1);
    return stderr;
  }

  test.each([typed.i32(64), typed.string("32")])("the stamp %j", async (stamp) => {
    const model = await restamped(await syntheticModel("dense"), stamp);
    expect(await complaint(model)).toContain("unknown Hadamard stamp");
  });

  test("a rotated weight that the graph would miss", async () => {
    const model = await restamped(await latentAttentionModel(), typed.i32(32), "blk.0.attn_kv_b.weight");
    expect(await complaint(model)).toContain("'blk.0.attn_kv_b.weight' is consumed without its activation transform");
  });
});
