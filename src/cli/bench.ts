import { mkdir } from "node:fs/promises";
import type { CommandModule, InferredOptionTypes, Options } from "yargs";
import { messageOf, UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { userPath } from "../common/support/paths.ts";
import { stopSignals } from "../common/system/signals.ts";

const USUAL = "single burst16 agents16 stall unrelated16 prompt512 prompt2k prompt8k prompt16k".split(" ");

/** An option with one value, of which the last given counts. */
function text(describe: string) {
  return {
    type: "string",
    nargs: 1,
    describe,
    coerce: (value: string | string[]) => [value].flat().at(-1) || undefined,
  } as const;
}

function list(describe: string) {
  return { type: "string", array: true, nargs: 1, describe } as const;
}

const OPTIONS = {
  model: { ...text("The GGUF file to start each server with"), alias: "m" },
  "llama-server": text("The llama-server to compare with, at its default and its best flags"),
  flags: text('Flags for every server, as one argument: "-t 2"'),
  "engine-flags": text("Flags for each variant of engine"),
  "peer-flags": text("Flags for each variant of llama-server"),
  "engine-variant": list('One more engine, as "NAME=FLAGS"'),
  "peer-variant": list('One more llama-server, as "NAME=FLAGS"'),
  url: list("A running OpenAI-compatible server to measure"),
  "url-model": text("The model to ask --url for: by default the first that it lists"),
  "api-key": text("The key of --url"),
  only: text("The contenders to run, in order, separated by commas"),
  repetitions: { type: "number", alias: "r", default: 3, describe: "Timed runs of each workload" },
  "warm-up": { type: "boolean", default: true, describe: "Run each workload once untimed; --no-warm-up does not" },
  turns: { type: "number", default: 4, describe: "The turns that each agent of a team takes" },
  "drop-replies": { type: "boolean", default: false, describe: "A team's agents do not send their replies back" },
  cold: { type: "boolean", default: false, describe: "Start each server with empty caches, as on a new install" },
  seed: { type: "number", default: 1, describe: "Chooses the lengths of mixedN and the texts of edit and prose" },
  timeout: { type: "number", default: 300, describe: "The most seconds for a start or a repetition" },
  logs: text("A folder to keep the servers' logs in"),
  json: { type: "boolean", default: false, describe: "Print JSON, and the table on standard error" },
} as const satisfies Record<string, Options>;

export const bench: CommandModule<object, InferredOptionTypes<typeof OPTIONS> & { workloads: string[] }> = {
  command: "bench [workloads..]",
  describe: "Measure engine, llama-server or any OpenAI-compatible server",
  builder: (yargs) =>
    yargs
      // The value of --flags starts with a dash.
      .parserConfiguration({ "nargs-eats-options": true, "greedy-arrays": false })
      .positional("workloads", { type: "string", array: true, default: USUAL, describe: "See docs/benchmarking.md" })
      .options(OPTIONS),
  async handler(options) {
    const { contendersOf } = await import("../tools/bench/contenders.ts");
    const { Report } = await import("../tools/bench/report.ts");
    const { runBenchmark } = await import("../tools/bench/run.ts");
    const { markdownTable } = await import("../tools/bench/table.ts");
    const { workloadNamed } = await import("../tools/bench/workloads/catalog.ts");

    const { repetitions, warmUp, turns, dropReplies, cold, seed, timeout: timeoutSeconds, logs, json } = options;
    for (const flag of ["repetitions", "timeout"] as const) {
      if (!Number.isInteger(options[flag]) || options[flag] < 1 || options[flag] > 1e6) {
        throw new UserError(`--${flag} takes a whole number from 1 to 1,000,000`, 2);
      }
    }
    if (!Number.isInteger(turns) || turns < 2 || turns > 1000) {
      throw new UserError("--turns takes a whole number from 2 to 1,000", 2);
    }
    const names = [...new Set(options.workloads)];
    const workloads = names.map((name) => workloadNamed(name, { turns, dropReplies }));
    const contenders = contendersOf({ ...options, model: options.model && userPath(options.model) });
    const logFolder = logs && (await makeFolder(userPath(logs)));

    const interrupt = new AbortController();
    for (const name of stopSignals()) process.on(name, () => interrupt.abort());
    const { signal } = interrupt;
    const columns = contenders.map(({ name }) => name);
    const report = new Report(columns, log.info);
    const benchmark = { contenders, workloads, repetitions, warmUp, cold, seed, timeoutSeconds, logFolder, signal };
    await runBenchmark(benchmark, report);

    process[json ? "stderr" : "stdout"].write(`${markdownTable(report, names)}\n`);
    if (json) console.log(JSON.stringify(report, null, 2));
    if (signal.aborted || report.failures.length > 0) process.exitCode = 1;
  },
};

async function makeFolder(path: string): Promise<string> {
  await mkdir(path, { recursive: true }).catch((error) => {
    throw new UserError(`--logs ${path} cannot be made: ${messageOf(error)}`);
  });
  return path;
}
