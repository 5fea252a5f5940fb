import { mkdir, mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../common/support/errors.ts";
import { Random } from "../../common/support/random.ts";
import { randomWords } from "../../models/synthetic/words.ts";
import { Client } from "./client.ts";
import type { Contender } from "./contenders.ts";
import { remoteServer } from "./remote.ts";
import type { Report } from "./report.ts";
import { type Server, StartedServer } from "./server.ts";
import { planSessions, type Session, serverFlags } from "./sessions.ts";
import type { NamedWorkload } from "./workloads/catalog.ts";
import { type Figure, milliseconds, type Trial } from "./workloads/workload.ts";

export interface Benchmark {
  contenders: Contender[];
  workloads: NamedWorkload[];
  repetitions: number;
  /** Whether each workload first runs once untimed, for the driver to compile its kernels. */
  warmUp: boolean;
  /** Whether each server starts with empty caches, as on a new install. */
  cold: boolean;
  /** Whether each repetition also reports the CPU time of the server's processes. */
  cpuTime?: boolean;
  seed: number;
  /** The longest that a start or a repetition may take. */
  timeoutSeconds: number;
  /** Where to keep the servers' logs. */
  logFolder?: string;
  /** Ends the run early. What was measured stays in the report. */
  signal: AbortSignal;
}

/** Where engine, NVIDIA's driver and Mesa keep compiled kernels. */
const CACHE_VARIABLES = ["ENGINE_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR"];

/** Runs every workload on each contender in turn. A failure goes into the report, and the rest go on. */
export async function runBenchmark(benchmark: Benchmark, report: Report): Promise<void> {
  await using scratch = await mkdtempDisposable(join(tmpdir(), "engine-bench-"));
  for (const { contender, session } of startsOf(benchmark)) {
    if (benchmark.signal.aborted) return;
    await using server = await serverOf(contender, session, scratch.path, benchmark, report);
    await runSession(contender.name, server, session, benchmark, report);
  }
}

/** Contenders take turns, so that the figures of a ratio are measured close together. */
function startsOf({ contenders, workloads }: Benchmark) {
  return contenders
    .flatMap((contender) => {
      const sessions = planSessions(workloads, contender.kind === "started" ? contender.flags : []);
      return sessions.map((session, turn) => ({ contender, session, turn }));
    })
    .sort((a, b) => a.turn - b.turn);
}

async function serverOf(contender: Contender, session: Session, scratch: string, benchmark: Benchmark, report: Report) {
  const { cold, logFolder = scratch, signal, timeoutSeconds } = benchmark;
  if (contender.kind === "remote") return remoteServer(contender.endpoint, signal);

  const caches = join(scratch, contender.name);
  await mkdir(caches, { recursive: true });
  const env = { ...Object.fromEntries(cold ? CACHE_VARIABLES.map((name) => [name, caches]) : []), ...contender.env };
  const command = [...contender.program, ...serverFlags(contender.model, session, contender.flags)];
  report.started(contender.name, command, contender.env);
  return new StartedServer({ command, env, logFile: join(logFolder, `${contender.name}.log`), signal, timeoutSeconds });
}

async function runSession(name: string, server: Server, session: Session, benchmark: Benchmark, report: Report) {
  for (const [index, workload] of session.workloads.entries()) {
    let affected = session.workloads.slice(index);
    try {
      await server.ensureRunning();
      affected = [workload];
      report.measured(name, workload.name, await measure(workload, server, benchmark));
    } catch (error) {
      if (benchmark.signal.aborted) return;
      report.failed(name, affected, messageOf(error));
      if (affected.length > 1) return;
    }
  }
}

/** The figures of each timed repetition. */
async function measure(workload: NamedWorkload, server: Server, benchmark: Benchmark): Promise<Figure[][]> {
  const { seed, timeoutSeconds } = benchmark;
  const [untimed, timed] = workload.once ? [0, 1] : [Number(benchmark.warmUp), benchmark.repetitions];
  // The text does not follow from the seed, because a prompt cache on disk would then have it from another contender or
  // an earlier run.
  const salt = crypto.randomUUID();
  const text = new Random(salt);
  const repetitions: Figure[][] = [];
  for (let repetition = -untimed; repetition < timed; repetition++) {
    const over = new AbortController();
    const late = new Error(`it took more than ${timeoutSeconds} s: raise --timeout`);
    const timer = setTimeout(() => over.abort(late), timeoutSeconds * 1000);
    try {
      const trial: Trial = {
        client: new Client(server.endpoint, AbortSignal.any([benchmark.signal, over.signal])),
        fresh: (count) => randomWords(count, text),
        kept: (count) => randomWords(count, new Random(salt, "kept")),
        random: new Random(seed, workload.name, repetition),
        server,
      };
      if (repetition >= 0)
        repetitions.push(await (benchmark.cpuTime ? withCpuTime(workload, trial) : workload.run(trial)));
      else await (workload.warmUp ?? workload.run)(trial);
    } finally {
      clearTimeout(timer);
      // If one request failed, this keeps the others from running on into the next workload.
      over.abort();
    }
  }
  return repetitions;
}

async function withCpuTime(workload: NamedWorkload, trial: Trial): Promise<Figure[]> {
  await trial.server.cpuSeconds();
  return [...(await workload.run(trial)), milliseconds("CPU time", await trial.server.cpuSeconds())];
}
