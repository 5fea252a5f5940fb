import { closeSync, openSync } from "node:fs";
import type { Subprocess } from "bun";
import { type Endpoint, now } from "./client.ts";
import { treeMemory, treeSeconds } from "./process-tree.ts";

/** A server under test. */
export interface Server extends AsyncDisposable {
  endpoint: Endpoint;
  /** Stops and starts it, and gives the seconds from its start until it was ready. */
  restart(): Promise<number>;
  /** The seconds that the latest start took, if the benchmark started the server. */
  readySeconds?: number;
  /** The proportional set size of all its processes, in bytes. */
  memory(): Promise<number>;
  /** The CPU time of all its processes since this was last called, or since its latest start. */
  cpuSeconds(): Promise<number>;
  /** Starts it unless it is running. */
  ensureRunning(): Promise<void>;
}

interface Launch {
  /** The command line, without `--port`. */
  command: string[];
  env: Record<string, string>;
  logFile: string;
  /** Ends the wait for it to be ready. */
  signal: AbortSignal;
  timeoutSeconds: number;
}

const STOP_SECONDS = 15;

/** These are meant for the user's own server. They would make the one that we start ask for a key that we do not send. */
const WITHOUT_KEYS = {
  LLAMA_API_KEY: undefined,
  LLAMA_ARG_API_KEY: undefined,
  LLAMA_ARG_API_KEY_FILE: undefined,
  ENGINE_API_KEY: undefined,
  ENGINE_ADMIN_KEY: undefined,
  ENGINE_NAMED_KEYS: "off",
};

/** A server that the benchmark starts and stops, on a free port of the loopback address. */
export class StartedServer implements Server {
  readonly #port = freePort();
  readonly endpoint = { url: `http://127.0.0.1:${this.#port}` };
  readySeconds?: number;
  #child?: Subprocess;
  #countedSeconds = 0;

  constructor(private readonly launch: Launch) {}

  async ensureRunning(): Promise<void> {
    if (!this.#running()) await this.restart();
  }

  async restart(): Promise<number> {
    await this[Symbol.asyncDispose]();
    const { command, env, logFile, signal, timeoutSeconds } = this.launch;
    // The log goes straight to a file, so that the process which times the requests spends no time reading it.
    const log = openSync(logFile, "a");
    this.#countedSeconds = 0;
    const start = now();
    try {
      const options = {
        env: { ...process.env, ...WITHOUT_KEYS, ...env },
        stdin: "ignore",
        stdout: log,
        stderr: log,
      } as const;
      this.#child = Bun.spawn([...command, "--port", `${this.#port}`], options);
    } finally {
      closeSync(log);
    }
    while (!(await this.#healthy())) {
      signal.throwIfAborted();
      if (!this.#running()) throw new Error(`it ended while starting: ${await this.#lastWords()}`);
      if (now() - start > timeoutSeconds) throw new Error(`it was not ready in ${timeoutSeconds} s: raise --timeout`);
      await Bun.sleep(5);
    }
    this.readySeconds = now() - start;
    return this.readySeconds;
  }

  async memory(): Promise<number> {
    const bytes = this.#child ? await treeMemory(this.#child.pid) : 0;
    if (bytes === 0) throw new Error("this system's /proc gives no proportional set size");
    return bytes;
  }

  async cpuSeconds(): Promise<number> {
    const before = this.#countedSeconds;
    this.#countedSeconds = this.#child ? await treeSeconds(this.#child.pid) : 0;
    return this.#countedSeconds - before;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const child = this.#child;
    if (!child) return;
    child.kill();
    const force = setTimeout(() => child.kill("SIGKILL"), STOP_SECONDS * 1000);
    await child.exited;
    clearTimeout(force);
  }

  #running(): boolean {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }

  async #healthy(): Promise<boolean> {
    const request = { keepalive: false, signal: AbortSignal.timeout(2000) };
    const response = await fetch(`${this.endpoint.url}/health`, request).catch(() => undefined);
    return response?.ok ?? false;
  }

  async #lastWords(): Promise<string> {
    return (await Bun.file(this.launch.logFile).text()).trim().split("\n").slice(-4).join(" / ").slice(-600);
  }
}

function freePort(): number {
  const listener = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
  const { port } = listener;
  listener.stop(true);
  return port;
}
