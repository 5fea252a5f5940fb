import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import OpenAI from "openai";
import { cachePath } from "../../src/common/support/paths.ts";

/** The executable that `npm test` has just built. */
export const ENGINE = process.env.ENGINE_UNDER_TEST ?? resolve(import.meta.dir, "../../dist/engine");

const SCRATCH = mkdtempSync(join(tmpdir(), "engine-test-"));

/** A new empty folder, removed when the tests end. */
export function scratchFolder(): string {
  return mkdtempSync(join(SCRATCH, "t"));
}

export function removeScratchFolders(): void {
  rmSync(SCRATCH, { recursive: true, force: true });
}

/** The cache of all test runs, which keeps converted models but is apart from the user's own. */
export const TEST_CACHE = cachePath("tests");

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
    env: { ...process.env, ENGINE_CACHE_DIR: TEST_CACHE, ENGINE_DATA_DIR: join(SCRATCH, "data"), ...env },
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

export function freePort(): number {
  const listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const { port } = listener;
  listener.stop(true);
  return port;
}

/** Polls until `probe` gives something truthy. The test's time-out bounds the wait. */
export async function until<T>(probe: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (;;) {
    const value = await probe();
    if (value) return value;
    await Bun.sleep(20);
  }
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

/** Starts `engine serve` on a free port, on one thread and without a disk cache unless `args` say otherwise. */
export async function startServer(args: string[], launch?: Launch) {
  const port = freePort();
  const url = `http://127.0.0.1:${port}`;
  const defaults = [
    ["-t", "1"],
    ["--cache-disk", "0"],
  ]
    .filter(([flag]) => !args.includes(flag))
    .flat();
  const child = spawnEngine(["serve", "--port", `${port}`, ...defaults, ...args], launch);
  const log = follow(child.stderr);

  await until(async () => {
    if (child.exitCode !== null || child.signalCode !== null) {
      await log.ended;
      throw new Error(`engine serve ended early:\n${log()}`);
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
