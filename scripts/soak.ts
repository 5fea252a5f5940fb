// Sends mixed requests to the executable on a tiny generated model, and prints its memory over time:
// npm run soak -- [--requests 10000] [--minutes 30] [--shape dense]
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { UserError } from "../src/common/support/errors.ts";
import { MiB } from "../src/common/support/units.ts";
import { isShapeName } from "../src/models/synthetic/shapes.ts";
import { writeSynthetic } from "../src/models/synthetic/write.ts";
import { type Server, StartedServer } from "../src/tools/bench/server.ts";
import { buildExecutable } from "./build/executable.ts";
import { script } from "./build/shell.ts";
import { sendMixed } from "./soak/traffic.ts";

const CLIENTS = 8;
const SAMPLES = 20;

/** Before each sample, so that the server does its idle work: saving prompts and collecting garbage. */
const PAUSE_MS = 1500;

/** How far the least memory of the run's last quarter may lie above that of the quarter before. */
const MOST_GROWTH = 0.05;

/** The caches are small, so that they are full early and what grows after that is a leak. */
const FLAGS = ["--host", "127.0.0.1", "-t", "1", "-c", "1536", "--cache-ram", "4", "--cache-disk", "8"];

await script(async () => {
  const { requests, minutes, shape } = readOptions();
  const executable = await buildExecutable();
  const signal = AbortSignal.timeout(Math.ceil(60_000 * minutes));
  const folder = await mkdtemp(join(tmpdir(), "engine-soak-"));
  try {
    const [model, logFile] = [join(folder, "model.gguf"), join(folder, "log")];
    await writeSynthetic(model, shape);
    const command = [executable, "serve", "-m", model, ...FLAGS];
    await using server = new StartedServer({
      command,
      env: { ENGINE_CACHE_DIR: folder },
      logFile,
      signal,
      timeoutSeconds: 120,
    });
    await server.ensureRunning();
    judge(await soak(server, requests, signal), await Bun.file(logFile).text());
  } catch (error) {
    throw signal.aborted ? new UserError(`the requests took over ${minutes} minutes: raise --minutes`) : error;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
});

function readOptions() {
  const text = (fallback: string) => ({ type: "string", default: fallback }) as const;
  const { values } = parseArgs({ options: { requests: text("10000"), minutes: text("30"), shape: text("dense") } });
  const [requests, minutes, shape] = [Number(values.requests), Number(values.minutes), values.shape];
  if (!(requests >= SAMPLES && minutes > 0)) throw new UserError(`--requests starts at ${SAMPLES}, --minutes above 0`);
  if (!isShapeName(shape)) throw new UserError(`--shape ${shape} is not known: engine synth --help lists them`);
  return { requests, minutes, shape };
}

/** The memory of all the server's processes after each share of the requests. Any failed request ends the run. */
async function soak(server: Server, requests: number, signal: AbortSignal): Promise<number[]> {
  const began = performance.now();
  const samples: number[] = [];
  let sent = 0;
  async function client(): Promise<void> {
    const share = (requests * (samples.length + 1)) / SAMPLES;
    while (sent < share) await sendMixed(server.endpoint.url, sent++, signal);
  }
  console.log("requests  seconds  PSS MiB");
  while (samples.length < SAMPLES) {
    await Promise.all(Array.from({ length: CLIENTS }, client));
    await Bun.sleep(PAUSE_MS);
    const bytes = await server.memory();
    samples.push(bytes);
    const columns = [sent, (performance.now() - began) / 1000, bytes / MiB];
    console.log(columns.map((value) => value.toFixed(0).padStart(8)).join(" "));
  }
  return samples;
}

// The least of several samples leaves out the garbage that happens not to have been collected.
function judge(samples: number[], log: string): void {
  const quarter = SAMPLES / 4;
  const growth = Math.min(...samples.slice(-quarter)) / Math.min(...samples.slice(-2 * quarter, -quarter)) - 1;
  console.log(`memory changed by ${(100 * growth).toFixed(1)}% in the last quarter`);
  const complaint = log.match(/^(warning|error): .*/m)?.[0];
  if (complaint) throw new UserError(`the server logged: ${complaint}`);
  if (growth > MOST_GROWTH) throw new UserError("memory is still growing");
}
