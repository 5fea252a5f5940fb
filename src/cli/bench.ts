import { mkdir } from "node:fs/promises";
import { messageOf, UsageError, UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { stopSignals } from "../common/system/signals.ts";
import type { Lineup } from "../tools/bench/contenders.ts";
import { fetchModel } from "./flags/chosen-model.ts";
import { flagCommand, printJson } from "./flags/command.ts";
import { type Flags, flag, type Reader, withoutVariables } from "./flags/flag.ts";
import { MODEL_SOURCE } from "./flags/model-flags.ts";
import * as read from "./flags/readers.ts";

const USUAL = "single burst16 agents16 stall unrelated16 prompt512 prompt2k prompt8k prompt16k".split(" ");

/** Flags for a server, which may be empty or be spelt like one of this command's own. */
const serverFlags: Reader<string> = { placeholder: "FLAGS", holdsFlags: true, read: String };

// llama-server's variables name no model here, so that a run with only --url starts no server.
const MODEL = {
  ...MODEL_SOURCE,
  path: withoutVariables(MODEL_SOURCE.path),
  repository: withoutVariables(MODEL_SOURCE.repository),
};

const SERVERS = {
  llamaServer: flag(
    "--llama-server",
    read.text("PROGRAM"),
    "The llama-server to compare with, at its default and its best flags",
  ),
  flags: flag("--flags", serverFlags, 'Flags for every server, as one argument: "-t 2"'),
  engineFlags: flag("--engine-flags", serverFlags, "Flags for each variant of engine"),
  peerFlags: flag("--peer-flags", serverFlags, "Flags for each variant of llama-server"),
  engineVariant: flag("--engine-variant", read.text("NAME=FLAGS"), "One more engine"),
  peerVariant: flag("--peer-variant", read.text("NAME=FLAGS"), "One more llama-server"),
  url: flag("--url", read.text("URL"), "A running OpenAI-compatible server to measure"),
  urlModel: flag("--url-model", read.text("NAME"), "The model to ask --url for (default: the first that it lists)"),
  apiKey: flag("--api-key", read.text("KEY"), "The key of --url"),
  only: flag("--only", read.text("NAME,..."), "The contenders to run, in order"),
};

const OPTIONS = {
  repetitions: flag("-r --repetitions", read.integer(1, 1e6), "Timed runs of each workload (default: 3)"),
  warmUp: flag("--warm-up !--no-warm-up", read.toggle, "Run each workload once untimed (default: on)"),
  turns: flag("--turns", read.integer(2, 1000), "The turns that each agent of a team takes (default: 4)"),
  dropReplies: flag("--drop-replies", read.toggle, "A team's agents do not send their replies back"),
  idle: flag(
    "--idle",
    read.integer(1, 60_000, "MS"),
    "How long a server is idle before a pause of day ends (default: 2000)",
  ),
  cold: flag("--cold", read.toggle, "Start each server with empty caches, as on a new install"),
  cpuTime: flag("--cpu-time", read.toggle, "Also report each server's CPU time, which a busy machine changes less"),
  seed: flag("--seed", read.seed, "Chooses the lengths of mixedN and the texts of edit and prose (default: 1)"),
  timeout: flag("--timeout", read.integer(1, 1e6, "SECONDS"), "The limit for a start or a repetition (default: 300)"),
  logs: flag("--logs", read.path("DIR"), "A folder to keep the servers' logs in"),
  json: flag("--json", read.toggle, "Print JSON, and the table on standard error"),
};

export const bench = flagCommand({
  name: "bench",
  summary: "Measure engine, llama-server or any OpenAI-compatible server",
  usage: "[WORKLOAD...] (-m PATH | -hf REPO[:QUANT] | --url URL) [flags]",
  operands: { "[WORKLOAD...]": `See docs/benchmarking.md (default: ${USUAL.join(" ")})` },
  flags: { Model: MODEL, Servers: SERVERS, Options: OPTIONS },
  async run(flags, ...given) {
    const { contendersOf } = await import("../tools/bench/contenders.ts");
    const { Report } = await import("../tools/bench/report.ts");
    const { runBenchmark } = await import("../tools/bench/run.ts");
    const { markdownTable } = await import("../tools/bench/table.ts");
    const { workloadNamed } = await import("../tools/bench/workloads/catalog.ts");

    const names = [...new Set(given.length > 0 ? given : USUAL)];
    const team = { turns: flags.get(OPTIONS.turns), dropReplies: flags.get(OPTIONS.dropReplies) };
    const idleMs = flags.get(OPTIONS.idle);
    const idleSeconds = idleMs && idleMs / 1000;
    const workloads = names.map((name) => workloadNamed(name, { ...team, idleSeconds }));
    const contenders = contendersOf(await lineupOf(flags));
    const logFolder = flags.get(OPTIONS.logs);
    if (logFolder) {
      await mkdir(logFolder, { recursive: true }).catch((error) => {
        throw new UserError(`--logs ${logFolder} cannot be made: ${messageOf(error)}`);
      });
    }

    const interrupt = new AbortController();
    for (const name of stopSignals()) process.on(name, () => interrupt.abort());
    const { signal } = interrupt;
    const columns = contenders.map(({ name }) => name);
    const report = new Report(columns, log.info);
    const timing = {
      repetitions: flags.get(OPTIONS.repetitions) ?? 3,
      warmUp: flags.get(OPTIONS.warmUp) ?? true,
      cold: flags.get(OPTIONS.cold) ?? false,
      cpuTime: flags.get(OPTIONS.cpuTime),
      seed: flags.get(OPTIONS.seed) ?? 1,
      timeoutSeconds: flags.get(OPTIONS.timeout) ?? 300,
    };
    await runBenchmark({ contenders, workloads, ...timing, logFolder, signal }, report);

    const json = flags.get(OPTIONS.json);
    process[json ? "stderr" : "stdout"].write(`${markdownTable(report, names)}\n`);
    if (json) printJson(report);
    if (signal.aborted || report.failures.length > 0) process.exitCode = 1;
  },
});

async function lineupOf(flags: Flags): Promise<Lineup> {
  const [path, repository] = [flags.get(MODEL.path), flags.get(MODEL.repository)];
  if (path && repository) throw new UsageError("give -m or -hf, not both");
  const source = path ? { path } : repository && { repository };
  return {
    model: source && (await fetchModel(source, flags, { projector: false })).path,
    llamaServer: flags.get(SERVERS.llamaServer),
    flags: flags.get(SERVERS.flags),
    engineFlags: flags.get(SERVERS.engineFlags),
    peerFlags: flags.get(SERVERS.peerFlags),
    engineVariant: flags.all(SERVERS.engineVariant),
    peerVariant: flags.all(SERVERS.peerVariant),
    url: flags.all(SERVERS.url),
    urlModel: flags.get(SERVERS.urlModel),
    apiKey: flags.get(SERVERS.apiKey),
    only: flags.get(SERVERS.only),
  };
}
