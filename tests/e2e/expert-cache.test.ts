import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { GiB, MiB } from "../../src/common/support/units.ts";
import { hostMemory } from "../../src/common/system/memory.ts";
import { expertBytes, expertTensors } from "../../src/models/experts.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { writeGgufHeader } from "../../src/models/gguf/write.ts";
import { runEngine, scratchFolder, startServer } from "../support/engine.ts";
import { mixture } from "../support/mixtures.ts";

const MODEL = await mixture("hybrid-mtp");
const ON_CPU = ["--device", "cpu", "-c", "1024"];

async function route(model: string, ...flags: string[]) {
  const { stdout, stderr } = await runEngine(["route", "-m", model, ...ON_CPU, "--json", ...flags]);
  expect(stdout, stderr).not.toBe("");
  const { settings, memory } = JSON.parse(stdout);
  return { ...settings, ram: memory[0] };
}

/** A mixture whose experts are larger than the RAM. Its weights are a hole. */
async function hugeMixture(): Promise<string> {
  const gguf = await readGguf(await mixture("deep"));
  const inner = 64 * Math.ceil((hostMemory().total + GiB) / expertBytes(gguf));
  gguf.metadata.set("qwen3moe.expert_feed_forward_length", typed.u32(inner));
  const experts = expertTensors(gguf);
  const widened = gguf.tensors.map((tensor) =>
    experts.includes(tensor)
      ? { ...tensor, shape: tensor.shape.with(tensor.name.includes("down") ? 0 : 1, inner) }
      : tensor,
  );
  const path = join(scratchFolder(), "huge.gguf");
  await writeGgufHeader(path, [...gguf.metadata], widened);
  return path;
}

test("--expert-cache changes no reply, with requests in parallel and an MTP head's drafts", async () => {
  const prompts = ["one", "a longer prompt, whose chunk needs more experts than a layer has slots"];
  const replies = [];
  for (const size of ["16", "0"]) {
    const drafts = ["--spec-type", "draft-mtp", "--spec-draft-n-max", "2"];
    await using server = await startServer(["-m", MODEL, ...ON_CPU, ...drafts, "--expert-cache", size]);
    expect(server.log().includes("experts are read from disk")).toBe(size !== "0");
    const request = { n_predict: 24, temperature: 0, return_tokens: true };
    const results = await Promise.all(prompts.map((prompt) => server.json("/completion", { ...request, prompt })));
    replies.push(results.map(({ tokens }) => tokens));
  }
  expect(replies[0]).toEqual(replies[1]);
});

test("the cache fills its bound and no more, and the estimate counts it in place of the experts", async () => {
  const path = await mixture("mixed-types", { shards: 3 });
  const all = expertBytes(await readGguf(path));
  const cached = await route(path, "-ub", "32", "--expert-cache", "8");
  const whole = await route(path, "-ub", "32", "--expert-cache", `${Math.ceil(all / MiB)}`);
  expect(whole.expertCache).toBeUndefined();
  expect(cached.expertCache.bytes).toBeWithin(8 * MiB - all / 24, 8 * MiB + 1);
  expect(Math.abs(whole.ram.bytes - all - (cached.ram.bytes - cached.expertCache.bytes))).toBeLessThan(MiB / 8);
});

describe("a mixture that fits no other way", async () => {
  const huge = await hugeMixture();

  test("gets a cache that takes most of the free memory, and inspect says what speed to expect", async () => {
    const { devices } = JSON.parse((await runEngine(["inspect", huge, "-c", "1024", "-ub", "32", "--json"])).stdout);
    const { memory, expertCache } = devices.find(({ device }) => device === "cpu");
    expect(expertCache.bytes).toBeWithin(memory[0].free / 3, memory[0].free);
    expect(expertCache.tokenBytes).toBeWithin(1, expertCache.chunkBytes);
    expect(expertCache.speed.replyTokensPerSecond).toBeGreaterThan(0);
  });

  test.each([
    ["0", /is free: use a smaller quantization\n/],
    [`${Math.floor(hostMemory().total / MiB)}`, /is free: .*, or lower --expert-cache\n/],
  ])("is refused with --expert-cache %s", async (size, message) => {
    const { code, stderr } = await runEngine(["route", "-m", huge, ...ON_CPU, "--expert-cache", size]);
    expect(stderr).toMatch(message);
    expect(code).toBe(3);
  });
});

test.each([
  [["lots"], /--expert-cache.*lots/],
  [["1.5"], /--expert-cache.*1\.5/],
  [["1"], /--expert-cache is 1 and \S+ needs at least \d+/],
  [["16", "--rpc", "127.0.0.1:1"], /--expert-cache cannot be combined with --rpc/],
])("--expert-cache %j is refused", async (flags, message) => {
  const { code, stderr } = await runEngine(["route", "-m", MODEL, ...ON_CPU, "--expert-cache", ...flags]);
  expect(stderr).toMatch(message);
  expect(code).not.toBe(0);
});
