import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { readGguf } from "../../src/models/gguf/read.ts";
import { follow, runEngine, type Server, scratchFolder, spawnEngine, startServer, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { childrenOf, killIfThere } from "../support/processes.ts";
import { realModel } from "../support/real-models.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { canRunKernels, ON_SOFTWARE_DEVICE } from "../support/vulkan.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

async function greedy(server: Server, prompt: string | number[], tokens: number) {
  const body = { prompt, n_predict: tokens, temperature: 0, n_probs: 2, cache_prompt: false };
  return stepsOf((await server.json("/completion", body)).completion_probabilities);
}

test("a request that is sent alone gets the same numbers each time, whatever the pool holds", async () => {
  await using server = await startServer(["-m", await syntheticModel("dense"), "-c", "2048", "--spec-type", "none"]);
  const first = await greedy(server, tokensOf("same", 150), 24);
  for (const round of [1, 2, 3]) {
    await Promise.all([1, 2, 3].map((each) => greedy(server, tokensOf(`${round} ${each}`, 70 * each), 9)));
    expect(await greedy(server, tokensOf("same", 150), 24)).toEqual(first);
  }
});

describe.skipIf(!(await canRunKernels()))("on Mesa's software device", () => {
  const env = ON_SOFTWARE_DEVICE;

  test("our kernels serve a real model's parallel requests as the CPU does", async () => {
    const { path } = await realModel("chat", "Q8_0");
    const flags = ["-m", path, "-c", "512", "-np", "2", "--warm", "off", "--spec-type", "none"];
    const prompts = ["The capital of France is", "One, two, three,"];
    await using cpu = await startServer([...flags, "--device", "cpu"]);
    await using vulkan = await startServer([...flags, "--kernels", "on"], { env });
    expect(vulkan.log()).toContain("on Vulkan0 (llvmpipe");
    const replies = await Promise.all(prompts.map((prompt) => greedy(vulkan, prompt, 3)));
    for (const [index, prompt] of prompts.entries()) expectAgreement(replies[index], await greedy(cpu, prompt, 3), 0.2);
    expect(replies[0][0][0].token).toBe(" Paris");
  });

  test("a hybrid mixture takes wide drafts back as the CPU decodes, and a token takes few dispatches", async () => {
    const flags = ["-m", await syntheticModel("hybrid-moe", { type: "Q8_0" }), "-c", "512", "--warm", "off"];
    await using cpu = await startServer([...flags, "--device", "cpu", "--kernels", "off", "--spec-type", "none"]);
    await using vulkan = await startServer([...flags, "--kernels", "on", "-v"], {
      env: { ...env, ENGINE_GRAPH_TIMES: "1" },
    });
    const cycle = [..."abcdefghijklmnopqrstuvwxyz"].map((letter) => `[${letter}]`).join(" ");
    const grammar = `root ::= (${cycle} [0-9]){5}`;
    const body = { prompt: tokensOf("wide", 40), n_predict: 150, temperature: 0, n_probs: 2, grammar };
    const [reply, expected] = [await vulkan.json("/completion", body), await cpu.json("/completion", body)];
    expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(expected.completion_probabilities), 0.2);
    expect(reply.timings.draft_n).toBeGreaterThan(reply.timings.draft_n_accepted);
    const dispatches = () => [...vulkan.log().matchAll(/graph: (\d+) dispatches/g)].map(([, count]) => Number(count));
    // Copies of the state allow five tokens a step at most.
    expect(reply.timings.predicted_n / dispatches().length).toBeGreaterThan(6);
    await vulkan.json("/completion", { prompt: [65], n_predict: 1 });
    await vulkan.stop();
    expect(dispatches().at(-1)).toBeLessThanOrEqual(37);
  });

  test("an MTP head drafts from a third of the vocabulary until the text has rare tokens", async () => {
    const model = await syntheticModel("hybrid-mtp", { type: "Q8_0", vocabulary: "starcoder" });
    const flags = ["-m", model, "-c", "512", "--warm", "off"];
    const drafting = ["--spec-type", "draft-mtp", "--draft-fixed", "2", "--kernels", "on", "-v"];
    await using cpu = await startServer([...flags, "--device", "cpu", "--kernels", "off", "--spec-type", "none"]);
    await using vulkan = await startServer([...flags, ...drafting], { env: { ...env, GGML_VK_PERF_LOGGER: "1" } });
    const trimmedPasses = () => vulkan.log().match(/product q8_0 m=16384 /g)?.length ?? 0;
    for (const [first, trims] of [
      [30_000, false],
      [500, true],
    ]) {
      const prompt = Array.from({ length: 100 }, (_, index) => first + 7 * index);
      expectAgreement(await greedy(vulkan, prompt, 4), await greedy(cpu, prompt, 4), 0.2);
      expect(trimmedPasses() > 0).toBe(trims);
    }
  });

  test.each([
    ["moe", [], 2048],
    ["moe", ["-ub", "256"], 256],
  ])("%s %j has a micro-batch of %i", async (shape, flags, tokens) => {
    const { stdout } = await runEngine(["route", "-m", await syntheticModel(shape), "--json", ...flags], { env });
    expect(JSON.parse(stdout)).toMatchObject({ device: "vulkan", settings: { microBatchSize: tokens } });
  });

  // Trying every kernel is slow on a software device, so one round of trials serves for all of this.
  test("loading a model tries each kernel once, but again if its prober was killed, and engine devices tells", async () => {
    const launch = { env: { ...env, ...cacheFolder().env } };
    const flags = ["-m", await syntheticModel("dense"), "-c", "512", "--warm", "off"];
    const load = async (...more: string[]) => {
      await using server = await startServer([...flags, ...more], launch);
      const { stdout } = await runEngine(["devices", "--json"], launch);
      expect(server.log()).not.toContain("its trial failed");
      expect(stdout).not.toContain("fault");
      return JSON.parse(stdout).kernels;
    };
    expect(await load("--kernels", "off")).toEqual([]);
    expect((await runEngine(["devices"], launch)).stdout).toContain("have not been tried on Vulkan0");

    {
      await using child = spawnEngine([...flags, "--port", "0"], launch);
      const log = follow(child.stderr);
      killIfThere(await until(() => childrenOf(child.pid).flatMap(childrenOf)[0]));
      await until(() => log().includes("serving"));
      expect(log().match(/its trial failed.*/g)).toEqual([expect.stringContaining("failed: it ended on SIGKILL")]);
    }

    const records = await load();
    expect(records).toHaveLength(1);
    expect(records[0].verdicts).toContainEqual({ kernel: "attention" });
    expect((await runEngine(["devices"], launch)).stdout).toContain("engine's kernels on Vulkan0 for dense.gguf: ");
    expect(await load()).toEqual(records);
  });

  test("a model whose activations are far beyond f16's range gets the CPU's reply", async () => {
    const model = await syntheticModel("dense", { type: "Q8_0" });
    const { offset, bytes } = (await readGguf(model)).tensors.find(({ name }) => name === "blk.0.ffn_norm.weight");
    const file = await Bun.file(model).arrayBuffer();
    const norm = new Float32Array(file, offset, bytes / 4);
    norm.set(norm.map((weight) => 600 * weight));
    const flags = ["-m", join(scratchFolder(), "outliers.gguf"), "-c", "512", "--warm", "off", "--spec-type", "none"];
    await Bun.write(flags[1], file);
    await using cpu = await startServer([...flags, "--device", "cpu", "--kernels", "off"]);
    await using vulkan = await startServer([...flags, "--kernels", "on"], { env });
    const prompt = tokensOf("outliers", 20);
    expectAgreement(await greedy(vulkan, prompt, 8), await greedy(cpu, prompt, 8), 0.2);
  });
});
