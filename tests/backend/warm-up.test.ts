import { describe, expect, test } from "bun:test";
import { rm } from "node:fs/promises";
import { spawnEngine, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { type NarrowShape, narrowModel } from "../support/narrow-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { machineWith } from "./double.ts";
import { greedy, randomTraffic } from "./traffic.ts";

const CONTEXT = 1024;

const flagsFor = (model: string) => ["-m", model, "--device", "hrx", "-c", `${CONTEXT}`, "-t", "1"];
const flags = async (shape: NarrowShape = "dense") => flagsFor(await narrowModel(shape));

describe("on a device that compiles for each token count and KV length", () => {
  test.each(["dense", "hybrid", "sliding"] as const)(
    "random traffic on a %s model meets no new shape after engine warm, and agrees with the CPU",
    async (shape) => {
      const machine = await machineWith("hrx");
      const model = await flags(shape);
      expect(await machine.json(["warm", ...model])).toMatchObject({ warm: true, skipped: 0, code: 0 });
      const warmed = machine.compiled().length;
      expect(warmed).toBeGreaterThan(10);

      await using server = await machine.serve([...model, "--warm", "off"]);
      const exchanges = await randomTraffic(server, 1, 700);
      expect(machine.compiled().slice(warmed)).toEqual([]);
      expect(await server.metric("engine_cold_shapes_total")).toBe(0);
      expect(await server.metric("engine_worker_restarts_total")).toBe(0);
      expect(await server.metric("engine_cached_tokens_total")).toBeGreaterThan(0);
      if (shape === "dense") expect(await server.metric("engine_drafted_tokens_total")).toBeGreaterThan(0);

      await using cpu = await machine.serve([...model, "--device", "cpu", "--spec-type", "none"]);
      for (const { prompt, reply } of exchanges) {
        const reference = await greedy(cpu, prompt, reply.tokens.length, { cache_prompt: false });
        expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(reference.completion_probabilities));
      }
    },
  );

  test("without warm-up the same traffic meets cold shapes, which are counted", async () => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve([...(await flags()), "--warm", "off"]);
    await randomTraffic(server, 1, 700);
    expect(machine.compiled().length).toBeGreaterThan(5);
    expect(await server.metric("engine_cold_shapes_total")).toBeGreaterThan(5);
  });

  test("it times the steps and a drafter's pass", async () => {
    const machine = await machineWith("hrx");
    const model = flagsFor(await syntheticModel("hybrid"));
    const drafter = ["--mtp", await syntheticModel("mtp-head")];
    expect(await machine.json(["warm", ...model, ...drafter])).toMatchObject({ warm: true });
    const [manifest] = new Bun.Glob("warm/*.json").scanSync({ cwd: machine.env.ENGINE_CACHE_DIR, absolute: true });
    const { drafterPass, stepCosts } = await Bun.file(manifest).json();
    expect(drafterPass).toEqual([1, expect.any(Number)]);
    expect(stepCosts.slice(0, 2)).toEqual([1, 4].map((tokens) => [tokens, expect.any(Number)]));
  });

  test("--warm block is ready only once every shape is compiled", async () => {
    const machine = await machineWith("hrx");
    const model = await flags();
    await using server = await machine.serve([...model, "--warm", "block"], { DOUBLE_COMPILE_MS: "20" });
    const whenReady = machine.compiled().length;
    await randomTraffic(server, 2, 700);
    expect(machine.compiled().slice(whenReady)).toEqual([]);
    expect(await server.metric("engine_warm_progress")).toBe(1);
  });

  test("--warm auto answers before it is warm, and finishes when idle", async () => {
    const machine = await machineWith("hrx");
    const model = await flags();
    await using server = await machine.serve(model, { DOUBLE_COMPILE_MS: "200" });
    await greedy(server, "hello", 2);
    expect(await server.metric("engine_warm_progress")).toBeLessThan(1);
    await until(async () => (await server.metric("engine_warm_progress")) === 1);
    await server.stop();
    expect((await machine.run(["warm", "--check", ...model])).code).toBe(0);
  });

  test("an interrupted warm-up resumes", async () => {
    const machine = await machineWith("hrx");
    const model = await flags();
    const first = spawnEngine(["warm", ...model], { env: { ...machine.env, DOUBLE_COMPILE_MS: "200" } });
    await until(() => machine.compiled().length >= 6);
    first.kill("SIGINT");
    await first.exited;
    expect((await machine.run(["warm", "--check", ...model])).code).toBe(1);
    const resumed = await machine.json(["warm", ...model]);
    expect(resumed.warm).toBe(true);
    expect(resumed.skipped).toBeGreaterThan(0);
    expect(resumed.compiled).toBeGreaterThan(0);
  });

  test("an emptied driver cache makes every shape cold again", async () => {
    const machine = await machineWith("hrx");
    const model = await flags();
    const { shapes } = await machine.json(["warm", ...model]);
    expect(await machine.json(["warm", ...model])).toMatchObject({ compiled: 0, skipped: shapes });
    await rm(machine.kernelFolder, { recursive: true });
    expect(await machine.json(["warm", "--check", ...model])).toMatchObject({ warm: false, skipped: 0, code: 1 });
  });
});
