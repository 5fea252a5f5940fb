import { type ChildProcess, spawn } from "node:child_process";
import { Duplex } from "node:stream";
import { messageOf } from "../support/errors.ts";
import { log } from "../support/log.ts";
import { selfCommand } from "../support/self.ts";
import { Caller, WorkerLost } from "./calls.ts";
import { frame, unframe } from "./frames.ts";
import {
  type Answer,
  type Calls,
  type FromWorker,
  type Target,
  TOKENIZER_DESCRIPTOR,
  type TokenizerCalls,
  type ToWorker,
} from "./protocol.ts";

export interface Ending {
  cause: string;
  culprits?: number[];
}

export type WorkerEvent = Extract<FromWorker, { type: "step" | "refused" | "warm" }>;

/** How much of a worker's standard error is kept, to explain a crash. */
const STDERR_KEPT = 8192;

/** One worker process, from the front's side. */
export class WorkerProcess {
  readonly main: Caller<Calls>;
  readonly tokenizer: Caller<TokenizerCalls>;
  readonly ended: Promise<Ending>;
  onEvent: (event: WorkerEvent) => void = () => {};
  private readonly child: ChildProcess;
  private ending?: Ending;
  private stderr = "";

  /** `nextId` numbers calls and generations alike, so that one message can cancel either. */
  constructor(target: Target, nextId: () => number = counter()) {
    const [program, ...args] = selfCommand("__worker");
    this.child = spawn(program, args, {
      env: { ...process.env, ...target.environment },
      stdio: ["ignore", "ignore", "pipe", "ipc", "pipe"],
      serialization: "advanced",
    });
    const channel = this.child.stdio[TOKENIZER_DESCRIPTOR];
    if (!(channel instanceof Duplex)) throw new Error("the worker has no tokenizer channel");
    this.main = new Caller((call) => this.send(call), nextId);
    this.tokenizer = new Caller((call) => channel.write(frame(call)), nextId);

    this.child.on("message", (message: FromWorker) => this.receive(message));
    this.child.stderr?.setEncoding("utf8").on("data", (text: string) => this.keepStderr(text));
    // A broken channel means that the worker has ended, which `ended` reports.
    channel.on("error", () => {});
    this.readTokenizer(channel).catch(() => {});
    this.ended = this.awaitEnd();
  }

  send(message: ToWorker): void {
    if (this.child.connected) this.child.send(message, () => {});
  }

  kill(cause = "it was stopped"): Promise<Ending> {
    this.ending ??= { cause };
    this.child.kill("SIGKILL");
    return this.ended;
  }

  private receive(message: FromWorker): void {
    if (message.type === "answer") this.main.receive(message);
    else if (message.type !== "dying") this.onEvent(message);
    else {
      this.ending ??= { cause: message.message, culprits: message.culprits };
      void this.kill();
    }
  }

  private async readTokenizer(channel: Duplex): Promise<void> {
    for await (const answer of unframe<Answer>(channel)) this.tokenizer.receive(answer);
  }

  private keepStderr(text: string): void {
    if (process.env.ENGINE_VERBOSE) process.stderr.write(text);
    this.stderr = (this.stderr + text).slice(-STDERR_KEPT);
  }

  private async awaitEnd(): Promise<Ending> {
    const how = await new Promise<string>((resolve) => {
      this.child.on("error", (error) => resolve(`it could not be started: ${messageOf(error)}`));
      this.child.on("exit", (code, signal) =>
        resolve(signal ? `it ended on ${signal}` : `it exited with code ${code}`),
      );
    });
    // ggml says why it aborts in a line that starts with a place in its source.
    const reason = this.stderr.match(/[\w-]+\.(?:c|cpp|h):\d+: .*|what\(\): .*/)?.[0];
    const ending = this.ending ?? { cause: reason ? `${how} (${reason})` : how };
    log.debug(`worker ${this.child.pid}: ${ending.cause}`);
    this.main.close(new WorkerLost(ending.cause));
    this.tokenizer.close(new WorkerLost(ending.cause));
    return ending;
  }
}

export function counter(): () => number {
  let next = 0;
  return () => next++;
}

/** Asks one question of a worker started for the purpose. */
export async function askWorker<Method extends "devices" | "estimate" | "warmth">(
  target: Target,
  method: Method,
  argument: Parameters<Calls[Method]>[0],
): Promise<ReturnType<Calls[Method]>> {
  const worker = new WorkerProcess(target);
  try {
    return await worker.main.call(method, argument);
  } finally {
    await worker.kill();
  }
}
