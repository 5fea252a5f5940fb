import { type Report, type Result, withSpread } from "./report.ts";

/** A Markdown table with a row for each figure, padded to read well in a terminal too. */
export function markdownTable(report: Report, workloads: string[]): string {
  const others = report.contenders.slice(1);
  const header = ["workload", ...report.contenders, ...others.map((name) => `vs ${name}`)];

  function row(workload: string, result?: Result): string[] {
    const of = (contender: string) => result && report.counterpart(result, contender);
    const cells = report.contenders.map((contender) => {
      const own = of(contender);
      if (own) return withSpread(own);
      return report.failures.some((each) => each.contender === contender && each.workload === workload) ? "failed" : "";
    });
    const ratios = others.map(of).map((other) => other && report.advantage(other));
    const label = result ? `\`${workload}\` ${result.figure}, ${result.unit}` : `\`${workload}\``;
    return [label, ...cells, ...ratios.map((ratio) => (ratio === undefined ? "" : `${ratio.toFixed(2)}×`))];
  }

  const rows = workloads.flatMap((workload) => {
    const results = report.results.filter((result) => result.workload === workload);
    const figures = [...new Map(results.map((result) => [result.figure, result])).values()];
    return figures.length > 0 ? figures.map((result) => row(workload, result)) : [row(workload)];
  });
  const widths = header.map((_, column) =>
    Math.max(3, ...[header, ...rows].map((cells) => cells[column]?.length ?? 0)),
  );
  const line = (cells: string[]) => `| ${cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(" | ")} |`;
  return [header, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n");
}
