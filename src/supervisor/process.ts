import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { Duplex } from "node:stream";
import { type Answer, Caller, DeviceAbsent, WorkerLost } from "../ipc/calls.ts";
import { frame, unframe } from "../ipc/frames.ts";
import {
  type Calls,
  type FromWorker,
  type Target,
  TOKENIZER_DESCRIPTOR,
  type TokenizerCalls,
  type ToWorker,
} from "../protocol/worker.ts";
import { BUILT_IN } from "../runtime/embedded.ts";
import { messageOf, UserError } from "../support/errors.ts";
import { log } from "../support/log.ts";
import { selfCommand } from "../support/self.ts";

export interface Ending {
  cause: string;
  culprits?: number[];
}

export type WorkerEvent = Extract<FromWorker, { type: "step" | "running" | "refused" | "warm" }>;

/** How much of a worker's standard error is kept, to explain a crash. */
const STDERR_KEPT = 8192;

/** A question that loads no weights is answered in a second or so, unless a driver hangs. */
const ANSWER_SECONDS = 120;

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
      // On an abort ggml would otherwise fork for a debugger, which delays the replacement and can hang.
      env: { GGML_NO_BACKTRACE: "1", ...process.env, ...target.environment },
      stdio: ["ignore", "ignore", "pipe", "ipc", "pipe"],
      serialization: "advanced",
    });
    const channel = this.child.stdio[TOKENIZER_DESCRIPTOR];
    if (!(channel instanceof Duplex)) throw new Error("the worker has no tokenizer channel");
    this.main = new Caller((call) => this.send(call), nextId);
    this.tokenizer = new Caller((call) => channel.write(frame(call)), nextId);

    this.child.on("message", (parcel: FromWorker[]) => {
      for (const message of parcel) this.receive(message);
    });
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
    else if (message.type === "warning") log.warn(message.message);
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
    // Its last messages say which requests it ran, and the exit can be noticed before they are read.
    if (this.child.connected)
      await once(this.child, "disconnect", { signal: AbortSignal.timeout(1000) }).catch(() => {});
    // ggml says why it aborts in a line that starts with a place in its source.
    const reason = this.stderr.match(/[\w-]+\.(?:c|cpp|h):\d+: .*|what\(\): .*/)?.[0];
    const ending = this.ending ?? { cause: reason ? `${how} (${reason})` : how };
    log.debug(`worker ${this.child.pid}: ${ending.cause}`);
    this.main.close(new WorkerLost(ending.cause));
    this.tokenizer.close(new WorkerLost(ending.cause));
    return ending;
  }
}

/** A target for people: its device and, unless that is the built-in one, its runtime. */
export function nameOf({ profile, runtime }: Pick<Target, "profile" | "runtime">): string {
  return runtime.manifest.name === BUILT_IN ? profile.name : `${profile.name} (runtime ${runtime.manifest.name})`;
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
  const timer = setTimeout(() => worker.kill(`it did not answer in ${ANSWER_SECONDS} s`), 1000 * ANSWER_SECONDS);
  try {
    return await worker.main.call(method, argument);
  } catch (error) {
    throw loadFailure(error, target, "looking at its device");
  } finally {
    clearTimeout(timer);
    await worker.kill();
  }
}

/** Words a failure to open a device or a model. One that another runtime may not share counts as the device's absence. */
export function loadFailure(error: unknown, { profile, runtime }: Target, doing: string): unknown {
  const { name } = runtime.manifest;
  const architecture = messageOf(error).match(/unknown model architecture: '(.*)'/)?.[1];
  if (architecture !== undefined) return new UnknownArchitecture(name, architecture);
  if (!(error instanceof WorkerLost)) return error;
  const message = `the ${profile.name} worker ended while ${doing}: ${error.message}`;
  return name === BUILT_IN ? new UserError(message) : new DeviceAbsent(message);
}

export class UnknownArchitecture extends DeviceAbsent {
  constructor(runtime: string, architecture: string) {
    const way = "add a llama.cpp build that does with engine runtime add";
    super(`the runtime ${runtime} does not know the architecture ${architecture}: ${way}`);
  }
}
