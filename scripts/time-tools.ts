// Times what llama-server does not do, beside the usual tool. The two take turns.
// npm run time-tools -- quantize FILE TYPE | import REPOSITORY PYTHON | transcribe MODEL RECORDING WHISPER_CLI BIN
import { mkdtempDisposable, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { UserError } from "../src/common/support/errors.ts";
import { userPath } from "../src/common/support/paths.ts";
import { findModel } from "../src/models/hub/find.ts";
import { hubSettings } from "../src/models/hub/settings.ts";
import { now } from "../src/tools/bench/client.ts";
import { Report } from "../src/tools/bench/report.ts";
import { StartedServer } from "../src/tools/bench/server.ts";
import { markdownTable } from "../src/tools/bench/table.ts";
import { milliseconds } from "../src/tools/bench/workloads/workload.ts";
import { projectPath } from "./build/layout.ts";
import { pristineSource } from "./build/llama-source.ts";
import { buildPeer } from "./build/peer.ts";
import { script } from "./build/shell.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    repetitions: { type: "string", short: "r", default: "3" },
    threads: { type: "string", short: "t", default: "1" },
    language: { type: "string", default: "auto" },
  },
});

const ENGINE = projectPath("dist/engine");

interface Seconds {
  wall: number;
  cpu: number;
}

/** One run of each contender, by its name. */
type Contenders = Record<string, () => Promise<Seconds>>;

async function timed(command: string[], env = {}): Promise<Seconds> {
  const start = now();
  const child = Bun.spawn(command, { env: { ...process.env, ...env }, stdout: "ignore", stderr: "pipe" });
  const [errors, code] = await Promise.all([child.stderr.text(), child.exited]);
  if (code !== 0) throw new UserError(`${command.join(" ")} failed:\n${errors.slice(-2000)}`);
  return { wall: now() - start, cpu: Number(child.resourceUsage()?.cpuTime.total) / 1e6 };
}

async function quantizing(out: string, file: string, type: string): Promise<Contenders> {
  const peer = join(await buildPeer(), "llama-quantize");
  return {
    engine: () => timed([ENGINE, "quantize", userPath(file), out, "--type", type, "-t", values.threads]),
    "llama-quantize": () => timed([peer, userPath(file), out, type, values.threads]),
  };
}

async function importing(out: string, repository: string, python: string): Promise<Contenders> {
  const { folder } = await findModel(hubSettings(), { repository });
  const converter = join(await pristineSource(), "convert_hf_to_gguf.py");
  return {
    engine: () => timed([ENGINE, "pull", repository], { ENGINE_CACHE_DIR: out, HF_HUB_OFFLINE: "1" }),
    "convert_hf_to_gguf.py": () => timed([python, "-B", converter, folder, "--outfile", out]),
  };
}

/** Neither side's time has its start in it. Both decode greedily, as engine does. */
function transcribing(server: StartedServer, recording: string, program: string, model: string): Contenders {
  const { threads, language } = values;
  const cli = [userPath(program), "-m", userPath(model), "-t", threads, "-l", language, "--beam-size", "1"];
  return {
    async engine() {
      await server.ensureRunning();
      const body = new FormData();
      body.set("file", Bun.file(recording));
      body.set("language", language);
      await server.cpuSeconds();
      const start = now();
      const response = await fetch(`${server.endpoint.url}/v1/audio/transcriptions`, { method: "POST", body });
      if (!response.ok) throw new UserError(await response.text());
      return { wall: now() - start, cpu: await server.cpuSeconds() };
    },
    async "whisper-cli"() {
      const [once, twice] = [await timed([...cli, recording]), await timed([...cli, recording, recording])];
      return { wall: twice.wall - once.wall, cpu: twice.cpu - once.cpu };
    },
  };
}

await script(async () => {
  const [task = "", first = "", second = "", program = "", model = ""] = positionals;
  if (positionals.length !== { quantize: 3, import: 3, transcribe: 5 }[task]) {
    throw new UserError(
      "give quantize FILE TYPE, import REPOSITORY PYTHON, or transcribe MODEL RECORDING WHISPER_CLI BIN",
    );
  }
  await using scratch = await mkdtempDisposable(join(tmpdir(), "engine-tools-"));
  const out = join(scratch.path, "out.gguf");
  await using server = new StartedServer({
    command: [ENGINE, "serve", "-m", userPath(first), "-t", values.threads],
    env: {},
    logFile: join(scratch.path, "engine.log"),
    signal: new AbortController().signal,
    timeoutSeconds: 300,
  });
  const contenders =
    task === "transcribe"
      ? transcribing(server, userPath(second), program, model)
      : await (task === "import" ? importing : quantizing)(out, first, second);

  const runs = Object.entries(contenders).map(([name, run]) => ({ name, run, times: [] as Seconds[] }));
  for (let repetition = 0; repetition < Number(values.repetitions); repetition++) {
    for (const { run, times } of runs) {
      times.push(await run());
      await rm(out, { recursive: true, force: true });
    }
  }
  const report = new Report(Object.keys(contenders), () => {});
  for (const { name, times } of runs) {
    const figures = times.map(({ wall, cpu }) => [milliseconds("wall time", wall), milliseconds("CPU time", cpu)]);
    report.measured(name, task, figures);
  }
  console.log(markdownTable(report, [task]));
});
