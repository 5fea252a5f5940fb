import { describe, expect, test } from "bun:test";
import { batchesOf } from "../../../src/server/probes/predictions.ts";
import { machineWith } from "../../backend/double.ts";
import { withTrainedContext } from "../../support/edited-models.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";

const dense = ["-m", await syntheticModel("dense"), "-t", "1"];
const check = ["check", ...dense, "--device", "hrx"];
const shortCheck = ["check", "-m", await withTrainedContext(await syntheticModel("dense"), 512), "--device", "hrx"];

describe("engine check", () => {
  test("wrong numbers at depth fail the long prompt alone, and auto shuns the device until it passes", async () => {
    const machine = await machineWith("hrx");
    const chosen = async (model = dense) => (await machine.json(["route", ...model])).device;
    expect(await chosen()).toBe("hrx");

    const report = await machine.json(check, { DOUBLE_FAULT: "wrong", DOUBLE_FAULT_FROM: "4096" });
    expect(report).toMatchObject({ result: "failed", code: 1 });
    expect(report.comparisons.slice(0, 2)).toMatchObject([
      { prompt: "short", parallel: false, passed: true },
      { prompt: "long", parallel: false, passed: false, promptTokens: 5152 },
    ]);
    expect(report.comparisons.at(-1)).toMatchObject({ prompt: "short", crowded: true, passed: false });
    expect(await chosen()).toBe("cpu");
    expect(await chosen(["-m", await syntheticModel("hybrid")])).toBe("hrx");

    expect(await machine.json(check)).toMatchObject({ result: "checked", code: 0 });
    expect(await chosen()).toBe("hrx");
    expect((await machine.json(["devices"])).checks).toMatchObject([
      { device: "hrx", architecture: "qwen3", result: "checked" },
    ]);
  });

  test("numbers that are not finite fail the comparison and the serve test", async () => {
    const report = await (await machineWith("hrx")).json(shortCheck, { DOUBLE_FAULT: "nan" });
    expect(report.comparisons.filter(({ passed }: { passed: boolean }) => passed)).toEqual([]);
    expect(report.serve.at(-1)).toMatchObject({
      name: "start",
      passed: false,
      why: expect.stringContaining("disagrees"),
    });
    expect(report.code).toBe(1);
  });

  test("the keys and variables of the user's own server do not fail a device", async () => {
    const variables = { ENGINE_API_KEY: "key", ENGINE_ADMIN_KEY: "admin", LLAMA_ARG_EMBEDDINGS: "1" };
    const report = await (await machineWith("hrx")).json(shortCheck, variables);
    expect(report, JSON.stringify(report.serve)).toMatchObject({ result: "checked", code: 0 });
  });

  test("a hang fails after --watchdog", async () => {
    const report = await (await machineWith("hrx")).json([...check, "--watchdog", "1"], { DOUBLE_FAULT: "hang" });
    expect(report).toMatchObject({ result: "failed", fault: expect.stringContaining("no progress for 1 s"), code: 1 });
  });

  test("an absent device is an error, and no failure of it is recorded", async () => {
    const machine = await machineWith("hrx");
    expect((await machine.run(check, { DOUBLE_FAULT: "absent" })).stderr).toContain("HRX finds no device");
    expect((await machine.json(["devices"])).checks).toEqual([]);
  });
});

describe("the batches of a check", () => {
  const sequences = [600, 96, 96].map((length) => Array.from({ length }, (_, index) => index));
  const facts = { device: "", description: "", start: [], batchSize: 512 };

  test("hold each token once, in order, and end with decodes side by side", () => {
    const batches = batchesOf(sequences, { ...facts, sequencesPerBatch: Infinity });
    const tokensOf = (slot: number) => batches.flat().flatMap((chunk) => (chunk.slot === slot ? chunk.tokens : []));
    expect(sequences.map((_, slot) => tokensOf(slot))).toEqual(sequences);
    expect(batches.at(-1)?.map(({ tokens }) => tokens)).toEqual([[599], [95], [95]]);
  });

  test("keep to a device's ladder and its one sequence", () => {
    const batches = batchesOf(sequences, { ...facts, sequencesPerBatch: 1, ladder: [1, 4, 64] });
    expect(new Set(batches.map((batch) => batch.map(({ tokens }) => tokens.length).join()))).toEqual(
      new Set(["1", "4", "64"]),
    );
  });
});
