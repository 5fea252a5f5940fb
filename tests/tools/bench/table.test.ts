import { expect, test } from "bun:test";
import { Report } from "../../../src/tools/bench/report.ts";
import { markdownTable } from "../../../src/tools/bench/table.ts";
import { rate, seconds } from "../../../src/tools/bench/workloads/workload.ts";

test("the table has medians, spreads, failures, and ratios above 1 where the first contender is better", () => {
  const report = new Report(["a", "b"], () => {});
  const repetitions = (...pairs: number[][]) => pairs.map(([x, y]) => [rate("speed", x), seconds("wait", y)]);
  report.measured("a", "one", repetitions([3000, 0.5], [1000, 0.25], [2000, 9]));
  report.measured("b", "one", repetitions([400, 1], [600, 2]));
  report.measured("a", "two", [[rate("speed", 12.345)]]);
  report.failed("b", [{ name: "two" }], "crashed");
  expect(markdownTable(report, ["one", "two"]).split("\n")).toEqual([
    "| workload           | a                   | b             | vs b  |",
    "| ------------------ | ------------------- | ------------- | ----- |",
    "| `one` speed, tok/s | 2,000 (1,000–3,000) | 500 (400–600) | 4.00× |",
    "| `one` wait, s      | 0.5 (0.25–9)        | 1.5 (1–2)     | 3.00× |",
    "| `two` speed, tok/s | 12.3                | failed        |       |",
  ]);
});
