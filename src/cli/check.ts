import type { CheckReport } from "../tools/check/check.ts";
import { circumstanceOf } from "../tools/check/comparison.ts";
import { columns } from "./devices/columns.ts";
import { TRIAL_FLAGS } from "./devices/flags.ts";
import { chosenModel } from "./flags/chosen-model.ts";
import { flagCommand, JSON_OUTPUT, printResult } from "./flags/command.ts";
import { DEVICE } from "./flags/model-flags.ts";

export const check = flagCommand({
  name: "check",
  summary: "Compare a device with the CPU, and serve a model on it",
  usage: "-m MODEL --device DEVICE [flags]",
  flags: { Options: { device: DEVICE.device, JSON_OUTPUT }, ...TRIAL_FLAGS },
  async run(flags) {
    const { settings } = await chosenModel(flags);
    const report = await (await import("../tools/check/check.ts")).checkDevice(settings);
    printResult(flags, report, describe(report));
    process.exitCode = report.passed ? 0 : 1;
  },
});

function describe({ device, runtime, architecture, result, fault, comparisons, serve }: CheckReport): string {
  const word = (passed: boolean) => (passed ? "pass" : "fail");
  const rows = [
    ...(fault ? [["fail", fault]] : []),
    ...comparisons.map((each) => [
      word(each.passed),
      `${each.prompt} prompt (${each.promptTokens} tokens), ${circumstanceOf(each)}`,
      `KL divergence ${each.klDivergence.toFixed(5)}, same top token ${Math.round(100 * each.sameTopToken)}%`,
    ]),
    ...serve.map(({ name, passed, why = "" }) => [word(passed), `serve: ${name}`, why]),
  ];
  return `${columns(rows)}\n\n${architecture} on ${device} (runtime ${runtime}): ${result}`;
}
