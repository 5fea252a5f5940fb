import { expect, test } from "bun:test";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { machineWith } from "../backend/double.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { until } from "../support/until.ts";

const dense = ["-m", await syntheticModel("dense"), "-c", "1024", "--warm", "off"];

test("engine devices lists a probe's verdict, and the probe runs again once that is cleared", async () => {
  const machine = await machineWith("hrx");
  const serve = ["serve", ...dense, "--device", "hrx", "--port", "0"];
  await machine.run(serve, { DOUBLE_FAULT: "wrong" });
  expect((await machine.run(["devices"])).stdout).toContain(
    "the first trial for qwen3 on HRX0 (runtime hrx-double): fail, since it disagrees with the CPU",
  );
  expect((await machine.json(["devices"])).probes).toContainEqual(
    expect.objectContaining({ probe: "trial", result: "fail", device: "HRX0", model: "qwen3" }),
  );
  expect((await machine.run(serve)).stderr).toContain("disagrees with the CPU");

  expect(await machine.json(["devices", "--clear", "trial"])).toEqual({ cleared: 1, code: 0 });
  await using server = await machine.serve([...dense, "--device", "hrx"]);
  expect(server.log()).toContain("for the first time");
});

test("the split route's latest verdict is listed, and is inconclusive if the flags kept it from a result", async () => {
  const machine = await machineWith("hrx");
  const split = [...dense, "--device", "cpu", "--prefill-device", "hrx", "--no-trial"];
  for (const [flags, result] of [
    [["--cache-ram", "0", "--cache-disk", "0"], "inconclusive"],
    [[], "pass"],
  ]) {
    await using server = await machine.serve([...split, ...flags]);
    await until(() => /long prompts go to|is not used/.test(server.log()));
    const { probes } = await machine.json(["devices"]);
    expect(probes.filter(({ probe }) => probe === "split")).toMatchObject([{ device: "HRX0 and CPU", result }]);
  }
});

test("checks and gates on record outlive the cache, and are cleared only by name", async () => {
  const machine = await machineWith("hrx");
  const path = join(machine.env.ENGINE_DATA_DIR, "registry.json");
  const place = (device: string) => ({ device, runtime: "hrx-double", runtimeHash: "0" });
  const date = "2026-12-01T00:00:00.000Z";
  const checks = [{ ...place("hrx"), architecture: "qwen3", result: "failed", model: "/m.gguf", date }];
  const gates = [{ candidate: place("hrx"), baseline: place("cpu"), passed: true, machine: "another", date }];
  const text = JSON.stringify({ format: 1, checks, gates });
  writeFileSync(path, text);

  await machine.run(["devices", "--clear", "probes"]);
  rmSync(join(machine.env.ENGINE_CACHE_DIR, "probes"), { recursive: true, force: true });
  expect((await machine.json(["devices"])).checks).toEqual(checks);
  expect((await machine.json(["route", ...dense])).device).toBe("cpu");
  expect(readFileSync(path, "utf8")).toBe(text);

  expect((await machine.run(["devices", "--clear", "checks"])).stderr).toContain("cleared 1 verdict");
  expect(await Bun.file(path).json()).toEqual({ format: 1, checks: [], gates });
  expect((await machine.json(["route", ...dense])).device).toBe("hrx");
});

test("a damaged registry names the option that replaces it", async () => {
  const machine = await machineWith();
  writeFileSync(join(machine.env.ENGINE_DATA_DIR, "registry.json"), "{");
  expect(await machine.run(["devices"])).toMatchObject({ code: 1, stderr: expect.stringContaining("--clear all") });
  expect((await machine.run(["devices", "--clear", "all"])).code).toBe(0);
  expect(await machine.json(["devices"])).toMatchObject({ checks: [], gates: [], code: 0 });
});

test("an unknown word for --clear is refused with the known ones", async () => {
  const { code, stderr } = await (await machineWith()).run(["devices", "--clear", "everything"]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("one of probes, kernels")]);
});
