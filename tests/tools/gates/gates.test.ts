import { describe, expect, test } from "bun:test";
import { appendFile, cp } from "node:fs/promises";
import { join } from "node:path";
import type { ShapeName } from "../../../src/models/synthetic/shapes.ts";
import { describeRuntime } from "../../../src/runtime/describe.ts";
import type { GatesReport } from "../../../src/tools/gates/gates.ts";
import { doubleRuntime, machineWith } from "../../backend/double.ts";
import { withTrainedContext } from "../../support/edited-models.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";

/** The gates' long prompts fill a model's context, up to 5,400 tokens. No fault here needs that many. */
const CONTEXT = 768;
const shortModel = async (shape: ShapeName) => withTrainedContext(await syntheticModel(shape), CONTEXT);

const dense = ["-m", await shortModel("dense"), "-t", "1"];
const againstCpu = ["gates", "--candidate", "hrx", "--baseline", "cpu", ...dense];
const results = ({ gates }: GatesReport) => gates.map(({ result }) => result);

describe("engine gates", () => {
  test("auto prefers a candidate once it has passed all five, until its runtime changes", async () => {
    const machine = await machineWith("hrx", "rocm");
    const decision = () => machine.json(["route", ...dense]);
    expect((await decision()).device).toBe("hrx");

    const report = await machine.json([
      ...["gates", "--candidate", "rocm", "--baseline", "hrx", ...dense],
      ...["-m", await shortModel("hybrid"), "-m", await shortModel("mrope")],
      ...["--dflash", await syntheticModel("dflash"), "--mtp", `hybrid=${await syntheticModel("mtp-head")}`],
      ...["--mmproj", `mrope=${await syntheticModel("mrope-projector")}`],
      // The two doubles are equally fast, so only the machine's load could fail a limit on time.
      ...["--criteria", machine.file({ showcase: ["dense"], decodeTolerance: 1, compileSeconds: 600 })],
    ]);
    expect(results(report), JSON.stringify(report)).toEqual(["pass", "pass", "pass", "pass", "pass"]);
    expect(report.code).toBe(0);
    expect(await decision()).toMatchObject({ device: "rocm", reason: "it passed the five gates against hrx" });

    const rebuilt = scratchFolder();
    await cp(await doubleRuntime("rocm"), rebuilt, { recursive: true });
    await appendFile(join(rebuilt, "libggml-hip.so"), "\0");
    await describeRuntime(rebuilt, { name: "rebuilt", llamaVersion: "test", patches: [] });
    expect((await machine.run(["runtime", "add", "rocm-double", rebuilt])).code).toBe(0);
    expect((await decision()).device).toBe("hrx");
  });

  test("slow decoding fails the first, kernels that are not kept the fourth, and missing drafters leave the third open", async () => {
    const machine = await machineWith("hrx");
    const slow = {
      DOUBLE_STEP_MS: "15",
      DOUBLE_FAULT: "forgetful",
      DOUBLE_FAULT_FROM: `${CONTEXT}`,
      DOUBLE_FAULT_TO: `${CONTEXT}`,
      DOUBLE_COMPILE_MS: "2000",
    };
    const report = await machine.json([...againstCpu, "--criteria", machine.file({ compileSeconds: 1 })], slow);
    expect(results(report), JSON.stringify(report)).toEqual(["fail", "pass", "not measured", "fail", "pass"]);
    expect(report.gates[0].findings).toContainEqual(
      expect.objectContaining({ subject: "ZAYA1-8B", result: "not measured" }),
    );
    expect(report.code).toBe(1);
  });

  test("wrong numbers fail the second, third and fifth, and the baseline's other architectures stay open", async () => {
    const machine = await machineWith("hrx");
    await machine.run(["check", "-m", await shortModel("recurrent"), "--device", "cpu", "-t", "1"]);
    const report = await machine.json(againstCpu, { DOUBLE_FAULT: "wrong" });
    expect(report.gates).toMatchObject([{}, { result: "fail" }, { result: "fail" }, {}, { result: "fail" }]);
    expect(report.gates[1].findings).toMatchObject([{ result: "fail" }, { subject: "mamba2", result: "not measured" }]);
  });

  test("a hang fails all five", async () => {
    const report = await (await machineWith("hrx")).json([...againstCpu, "--watchdog", "2"], { DOUBLE_FAULT: "hang" });
    expect(results(report), JSON.stringify(report)).toEqual(["fail", "fail", "fail", "fail", "fail"]);
  });
});
