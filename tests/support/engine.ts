import { join, resolve } from "node:path";
import OpenAI from "openai";
import { freePort } from "./ports.ts";
import { SCRATCH, TEST_CACHE } from "./scratch.ts";
import { until } from "./until.ts";

// Most tests of the executable need these too. A test that needs no build imports them from their own files.
export { freePort } from "./ports.ts";
export { scratchFolder, TEST_CACHE } from "./scratch.ts";
export { until } from "./until.ts";

/** The executable that `npm test` has just built. */
export const ENGINE = process.env.ENGINE_UNDER_TEST ?? resolve(import.meta.dir, "../../dist/engine");

const TEST_VARIABLES = {
  ENGINE_CACHE_DIR: TEST_CACHE,
  ENGINE_DATA_DIR: join(SCRATCH, "data"),
  // llama.cpp's threads spin while they wait for each other, which is very slow when other tests have the cores.
  LLAMA_ARG_THREADS: "1",
};

export interface Launch {
  env?: Record<string, string | undefined>;
  cwd?: string;
  executable?: string;
  /** A command to run the executable under, such as `nohup`. */
  wrapper?: string[];
  /** Gives it a process group of its own. */
  detached?: boolean;
}

export function spawnEngine(args: string[], { env, cwd, detached, executable = ENGINE, wrapper = [] }: Launch = {}) {
  return Bun.spawn([...wrapper, executable, ...args], {
    cwd,
    detached,
    env: { ...process.env, ...TEST_VARIABLES, ...env },
    stdin: "ignore",
    stdout: "pipe",
    stderr: "pipe",
  });
}

/** Runs one command of the executable to its end. */
export async function runEngine(args: string[], launch?: Launch) {
  const child = spawnEngine(args, launch);
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { stdout, stderr, code };
}

/** Reads a stream in the background, and gives its text so far. */
export function follow(stream: ReadableStream) {
  let text = "";
  const ended = (async () => {
    for await (const piece of stream.pipeThrough(new TextDecoderStream())) text += piece;
  })();
  return Object.assign(() => text, { ended });
}

export type Server = Awaited<ReturnType<typeof startServer>>;

const DEVICE_FLAG = /^(-dev|--(device|prefill-device|runtime|route-policy|engine|rpc))(=|$)/;

/** Whether nothing in a server's flags or variables is about devices, so that it may as well run on the CPU. */
function takesAnyDevice(args: string[], { env = {} }: Launch = {}): boolean {
  const variables = Object.keys(env).filter((name) => name !== "ENGINE_CACHE_DIR");
  return args.includes("-m") && variables.length === 0 && !args.some((arg) => DEVICE_FLAG.test(arg));
}

function hasGeneratedModel(args: string[]): boolean {
  return args[args.indexOf("-m") + 1].startsWith(join(TEST_CACHE, "synthetic"));
}

/** Starts `engine serve` on a free port: on one thread of the CPU and with no disk cache, unless told otherwise. */
export async function startServer(args: string[], launch?: Launch) {
  const port = freePort();
  const url = `http://127.0.0.1:${port}`;
  const defaults = [
    ...(args.includes("--cache-disk") ? [] : ["--cache-disk", "0"]),
    // Left to choose, each server would first start a worker that only finds out that there is no GPU.
    ...(takesAnyDevice(args, launch) ? ["--device", "cpu"] : []),
    // Clearing the default context of 65,536 cells is a third of the start of a server with a tiny model.
    ...(takesAnyDevice(args, launch) && hasGeneratedModel(args) ? ["--ctx-size", "8192"] : []),
  ];
  const child = spawnEngine(["serve", "--port", `${port}`, ...defaults, ...args], launch);
  const log = follow(child.stderr);

  await until(async () => {
    if (child.exitCode !== null || child.signalCode !== null) {
      await log.ended;
      throw new Error(`engine serve ended early with ${child.signalCode ?? child.exitCode}:\n${log()}`);
    }
    return (await fetch(`${url}/health`).catch(() => undefined))?.ok;
  });

  const post = (path: string, body: unknown, init?: RequestInit) =>
    fetch(url + path, { method: "POST", body: JSON.stringify(body), ...init });
  async function stop(): Promise<void> {
    child.kill();
    await child.exited;
  }
  return {
    url,
    child,
    openai: new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 }),
    log,
    post,
    /** Posts, and returns the JSON of a 200. */
    async json(path: string, body: unknown) {
      const response = await post(path, body);
      if (!response.ok) throw new Error(`${path} gave ${response.status}: ${await response.text()}`);
      return response.json();
    },
    /** The value of an unlabelled series of `/metrics`. */
    async metric(name: string): Promise<number> {
      const lines = (await (await fetch(`${url}/metrics`)).text()).split("\n");
      return Number(lines.find((line) => line.startsWith(`${name} `))?.slice(name.length));
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
