import { type Caller, ChildLost, counter, DeviceAbsent } from "../../common/ipc/calls.ts";
import { Child } from "../../common/ipc/child.ts";
import { within } from "../../common/ipc/restartable.ts";
import { COMPILE_ALLOWANCE } from "../../common/ipc/watchdog.ts";
import type { Target } from "../../common/protocol/load.ts";
import {
  type Calls,
  type FromWorker,
  TOKENIZER_DESCRIPTOR,
  type TokenizerCalls,
  type ToWorker,
} from "../../common/protocol/worker.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { selfCommand } from "../../common/support/self.ts";
import { activityOf } from "../../common/system/activity.ts";
import { forkTypeName } from "../../models/gguf/tensor-types.ts";
import { unsupportedIn } from "../../runtime/core/log-text.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";

export interface Ending {
  cause: string;
  culprits?: number[];
}

type Notice = Exclude<FromWorker, { type: "answer" }>;

export type WorkerEvent = Extract<FromWorker, { type: "step" | "running" | "refused" | "warm" }>;

/** A load may stand still for this long whatever `--watchdog` is, since a disk can take its time to spin up. */
const LEAST_LOAD_SECONDS = 30;

/** A question that loads no weights is answered in a second or so, unless a driver hangs. */
const ANSWER_SECONDS = 120;

/** One worker process, from the front's side. */
export class WorkerProcess {
  readonly main: Caller<Calls>;
  readonly tokenizer: Caller<TokenizerCalls>;
  readonly ended: Promise<Ending>;
  onEvent: (event: WorkerEvent) => void = () => {};
  private readonly child: Child;
  private culprits?: number[];

  /** `nextId` numbers calls and generations alike, so that one message can cancel either. */
  constructor({ environment }: Pick<Target, "environment">, nextId = counter()) {
    this.child = new Child(selfCommand("__worker"), { environment, channels: 2 });
    this.main = this.child.connect<Calls, Notice>({ nextId, onEvent: (notice) => this.receive(notice) });
    this.tokenizer = this.child.connect({ nextId, descriptor: TOKENIZER_DESCRIPTOR });
    this.ended = this.child.ended.then((cause) => {
      log.debug(`worker ${this.child.pid}: ${cause}`);
      return { cause, culprits: this.culprits };
    });
  }

  send(message: ToWorker): void {
    this.main.send(message);
  }

  kill(cause?: string): Promise<Ending> {
    void this.child.kill(cause);
    return this.ended;
  }

  /** Waits for an answer, and ends the worker if that takes `seconds`. */
  within<T>(seconds: number, answer: Promise<T>): Promise<T> {
    return within(this, { seconds }, answer);
  }

  /** Waits for a load. That takes as long as the disk makes it, so only one that has stopped reading counts as hung. */
  loading<T>(watchdogSeconds: number, answer: Promise<T>): Promise<T> {
    const seconds = Math.max(LEAST_LOAD_SECONDS, COMPILE_ALLOWANCE * watchdogSeconds);
    return within(this, { seconds, activity: () => activityOf(this.child.pid) }, answer);
  }

  private receive(notice: Notice): void {
    if (notice.type === "warning") log.warn(notice.message);
    else if (notice.type !== "dying") this.onEvent(notice);
    else {
      this.culprits ??= notice.culprits;
      void this.kill(notice.message);
    }
  }
}

/** A target's name in messages: its device and, unless that is the built-in one, its runtime. */
export function nameOf({ profile, runtime }: Pick<Target, "profile" | "runtime">): string {
  return runtime.manifest.name === BUILT_IN ? profile.name : `${profile.name} (runtime ${runtime.manifest.name})`;
}

/** Asks one question of a worker started for the purpose. */
export async function askWorker<Method extends "devices" | "plan" | "warmth">(
  target: Target,
  method: Method,
  argument: Parameters<Calls[Method]>[0],
): Promise<ReturnType<Calls[Method]>> {
  const worker = new WorkerProcess(target);
  try {
    return await worker.within(ANSWER_SECONDS, worker.main.call(method, argument));
  } catch (error) {
    throw loadFailure(error, target, "looking at its device");
  } finally {
    await worker.kill();
  }
}

/** Explains a failure to load. If another runtime might succeed, the error is `DeviceAbsent`, so that one is tried. */
export function loadFailure(error: unknown, { profile, runtime }: Target, doing: string): unknown {
  const { name } = runtime.manifest;
  const unsupported = unsupportedIn(messageOf(error));
  if (unsupported?.kind === "architecture") return new UnknownArchitecture(name, unsupported.name);
  if (unsupported) {
    const way = "add the llama.cpp fork that made the file with engine runtime add";
    return new DeviceAbsent(
      `the runtime ${name} does not know the tensor type ${forkTypeName(unsupported.id)}: ${way}`,
    );
  }
  if (!(error instanceof ChildLost)) return error;
  const message = `the ${profile.name} worker ended while ${doing}: ${error.message}`;
  return name === BUILT_IN ? new UserError(message) : new DeviceAbsent(message);
}

export class UnknownArchitecture extends DeviceAbsent {
  constructor(runtime: string, architecture: string) {
    const way = "add a llama.cpp build that does with engine runtime add";
    super(`the runtime ${runtime} does not know the architecture ${architecture}: ${way}`);
  }
}
