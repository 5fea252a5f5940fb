import { median } from "./statistics.ts";
import { BETTER, type Figure } from "./workloads/workload.ts";

/** One figure of one contender, over all repetitions. */
export interface Result {
  contender: string;
  workload: string;
  figure: string;
  unit: Figure["unit"];
  median: number;
  samples: number[];
}

export interface Failure {
  contender: string;
  workload: string;
  message: string;
}

/** Collects results, and passes each to `progress` as it arrives, so that an interrupted run loses little. */
export class Report {
  readonly results: Result[] = [];
  readonly failures: Failure[] = [];
  readonly starts: { contender: string; command: string[]; env: Record<string, string> }[] = [];

  /** Ratios compare the first of `contenders` with each other one. */
  constructor(
    readonly contenders: string[],
    private readonly progress: (line: string) => void,
  ) {}

  started(contender: string, command: string[], env: Record<string, string>): void {
    this.starts.push({ contender, command, env });
    const variables = Object.entries(env).map((pair) => pair.join("="));
    this.progress(`${contender}: ${[...variables, ...command].join(" ")}`);
  }

  measured(contender: string, workload: string, repetitions: Figure[][]): void {
    const results = (repetitions[0] ?? []).map(({ name, unit }): Result => {
      const samples = repetitions.flat().flatMap((each) => (each.name === name ? each.value : []));
      return { contender, workload, figure: name, unit, median: median(samples), samples };
    });
    this.results.push(...results);
    const figures = results.map((result) => `${result.figure} ${withSpread(result)} ${result.unit}`);
    this.progress(`${contender} ${workload}: ${figures.join(", ")}`);
  }

  failed(contender: string, workloads: { name: string }[], message: string): void {
    this.failures.push(...workloads.map(({ name }) => ({ contender, workload: name, message })));
    this.progress(`${contender} ${workloads.map(({ name }) => name).join(", ")} failed: ${message}`);
  }

  /** The same figure of another contender. */
  counterpart({ workload, figure }: Result, contender?: string): Result | undefined {
    return this.results.find(
      (each) => each.contender === contender && each.workload === workload && each.figure === figure,
    );
  }

  /** How many times better the first contender is than `result`. Above 1 is better, for times and for rates alike. */
  advantage(result: Result): number | undefined {
    const subject = this.counterpart(result, this.contenders[0]);
    if (!subject || subject === result || BETTER[result.unit] === "neither") return undefined;
    const ratio = BETTER[result.unit] === "higher" ? subject.median / result.median : result.median / subject.median;
    return Number.isFinite(ratio) ? ratio : undefined;
  }

  toJSON() {
    const { contenders, starts, failures } = this;
    const results = this.results.map((each) => ({ ...each, better: BETTER[each.unit], ratio: this.advantage(each) }));
    return { version: 1, contenders, starts, results, failures };
  }
}

const NUMBER = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

/** The median, then the least and the most where there are several: `289 (281–293)`. */
export function withSpread({ median, samples }: Result): string {
  const spread = [Math.min(...samples), Math.max(...samples)].map(NUMBER.format).join("–");
  return samples.length > 1 ? `${NUMBER.format(median)} (${spread})` : NUMBER.format(median);
}
