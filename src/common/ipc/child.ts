import { type ChildProcess, spawn } from "node:child_process";
import { Duplex, type Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { inPlainWords } from "../support/cpp-errors.ts";
import { type ChildLimits, howItEnds, limited, tie } from "../system/children.ts";
import { type Answer, Caller, ChildLost, counter, type Methods } from "./calls.ts";
import { type Encoding, frameReader, frames } from "./frames.ts";
import { pacedWriter } from "./paced-writer.ts";
import { FIRST_CHANNEL } from "./parent.ts";

/** How much of a child's standard error is kept, to explain a crash. */
const STDERR_KEPT = 8192;

/** A child's pipes close as it exits, unless a process that it started holds them. */
const LAST_WORDS_MS = 1000;

export interface ChildOptions {
  /** Over this process's variables. `undefined` removes one. */
  environment?: Record<string, string | undefined>;
  /** One for each thread that answers calls. */
  channels?: number;
  /** Whether its standard error is passed on. By default it is under `--verbose`. */
  logs?: boolean;
  /** Takes its standard output, which is otherwise dropped. */
  readOutput?(output: Readable): void;
  /** Keeps the terminal's signals from it. */
  detached?: boolean;
  limits?: ChildLimits;
}

interface ChannelOptions<Event> {
  descriptor?: number;
  encoding?: Encoding;
  nextId?(): number;
  /** Takes the messages that answer no call. */
  onEvent?(event: Event): void;
}

/** A process for work that can crash or hang. When it ends, its calls fail with a `ChildLost` that says why. */
export class Child implements AsyncDisposable {
  /** Gives the cause, once all that the child wrote has been read. */
  readonly ended: Promise<string>;
  private readonly process: ChildProcess;
  private readonly callers: { close(error: Error): void }[] = [];
  private cause?: string;
  private stderr = "";

  constructor(command: readonly string[], options: ChildOptions = {}) {
    const [program = "", ...args] = options.limits ? limited(command, options.limits) : command;
    const { environment, channels = 1, logs = Boolean(process.env.ENGINE_VERBOSE), readOutput, detached } = options;
    this.process = spawn(program, args, {
      // On an abort ggml would otherwise fork for a debugger, which delays the replacement and can hang.
      env: { GGML_NO_BACKTRACE: "1", ...process.env, ...environment },
      stdio: ["ignore", readOutput ? "pipe" : "ignore", "pipe", ...Array<"pipe">(2 * channels).fill("pipe")],
      detached,
      windowsHide: true,
    });
    const untie = this.process.pid ? tie(this.process.pid, options.limits) : undefined;
    if (this.process.stdout) readOutput?.(this.process.stdout);
    this.process.stderr?.setEncoding("utf8").on("data", (text: string) => {
      if (logs) process.stderr.write(text);
      this.stderr = (this.stderr + text).slice(-STDERR_KEPT);
    });
    this.ended = this.awaitEnd().finally(untie);
  }

  get pid(): number | undefined {
    return this.process.pid;
  }

  /** False from the moment that it is killed or exits. */
  get alive(): boolean {
    return this.cause === undefined && this.process.exitCode === null && this.process.signalCode === null;
  }

  /** The calling side of one of its channels. */
  connect<T extends Methods<T>, Event extends { type: string } = never>(
    options: ChannelOptions<Event> = {},
  ): Caller<T> {
    const { descriptor = FIRST_CHANNEL, encoding, nextId = counter(), onEvent } = options;
    // A child that could not be started has no channels, and a broken one means that it has ended: `ended` says both.
    const [calls, answers] = [descriptor, descriptor + 1].map((each) => {
      const stream = this.process.stdio?.[each];
      return stream instanceof Duplex ? stream.on("error", () => {}) : undefined;
    });
    const write = calls && pacedWriter(calls);
    const caller = new Caller<T>((message) => write?.(frames([message], encoding)), nextId);
    const receive = (message: Answer | Event) => (isAnswer(message) ? caller.receive(message) : onEvent?.(message));
    answers?.on("data", frameReader(receive, encoding));
    this.callers.push(caller);
    return caller;
  }

  kill(cause = "it was stopped"): Promise<string> {
    this.cause ??= cause;
    this.process.kill("SIGKILL");
    return this.ended;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill();
  }

  private async awaitEnd(): Promise<string> {
    const closed = new Promise((resolve) => this.process.on("close", resolve));
    const how = await howItEnds(this.process);
    await Promise.race([closed, sleep(LAST_WORDS_MS, undefined, { ref: false })]);
    // ggml says why it aborts in a line that starts with a place in its source.
    const reason = this.stderr.match(/[\w-]+\.(?:c|cpp|h):\d+: .*|what\(\): .*|ErrorDeviceLost|GPU Hang/)?.[0];
    this.cause ??= reason ? `${how} (${inPlainWords(reason)})` : how;
    for (const caller of this.callers) caller.close(new ChildLost(this.cause));
    return this.cause;
  }
}

function isAnswer(message: { type: string }): message is Answer {
  return message.type === "answer";
}
