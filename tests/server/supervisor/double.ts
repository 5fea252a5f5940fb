import { DEFAULT_SETTINGS, type ModelSettings } from "../../../src/common/inference/settings.ts";
import { answer, type Call, Caller, ChildLost } from "../../../src/common/ipc/calls.ts";
import type { LoadSpec, Target } from "../../../src/common/protocol/load.ts";
import type { StepReport, ToWorker } from "../../../src/common/protocol/worker.ts";
import { requiredSettings } from "../../../src/models/load-settings.ts";
import { Launcher } from "../../../src/server/supervisor/launcher.ts";
import type { Ending, WorkerEvent, WorkerProcess } from "../../../src/server/supervisor/process.ts";

export const NEVER = new Promise<never>(() => {});

type Handlers = Record<string, (argument: never, worker: WorkerDouble) => unknown>;

/** A test double of a worker process. It answers calls at once, and steps only when told to. */
export class WorkerDouble {
  readonly main: Caller<never>;
  readonly tokenizer: Caller<never>;
  readonly ended: Promise<Ending>;
  readonly submitted: Extract<ToWorker, { type: "submit" }>[] = [];
  readonly cancelled: number[] = [];
  spec?: LoadSpec & { selfTest: boolean };
  ending?: Ending;
  onEvent: (event: WorkerEvent) => void = () => {};
  private readonly end = Promise.withResolvers<Ending>();

  constructor(
    readonly target: Target,
    nextId: () => number,
    handlers: Handlers,
  ) {
    const all = { ...USUAL, ...handlers };
    const channel = () => {
      const caller: Caller<never> = new Caller<never>(async (message) => {
        const call = message as Call;
        if (call.method === "load") this.spec = call.argument as WorkerDouble["spec"];
        await Promise.resolve();
        caller.receive(await answer({ [call.method]: (argument: never) => all[call.method](argument, this) }, call));
      }, nextId);
      return caller;
    };
    this.main = channel();
    this.tokenizer = channel();
    this.ended = this.end.promise;
  }

  send(message: ToWorker): void {
    if (message.type === "submit") this.submitted.push(message);
    if (message.type === "cancel") this.cancelled.push(message.id);
  }

  loading<T>(_seconds: number, loaded: Promise<T>): Promise<T> {
    return loaded;
  }

  kill(cause = "it was stopped"): Promise<Ending> {
    this.ending ??= { cause };
    for (const caller of [this.main, this.tokenizer]) caller.close(new ChildLost(this.ending.cause));
    this.end.resolve(this.ending);
    return this.ended;
  }

  step(report: Partial<StepReport> = {}): void {
    const load = { running: 0, waiting: 0, usedCells: 0 };
    const nothing = { milliseconds: 1, admitted: [], outputs: [], preempted: 0, restoredTokens: 0, coldShape: false };
    this.onEvent({ type: "step", ...nothing, load, ...report });
  }

  /** A step that gives the latest request a token. */
  give(token: number, finished = false): void {
    const { id } = this.submitted[this.submitted.length - 1];
    this.step({ outputs: [{ id, tokens: [{ token }], finished, cachedTokens: 0, draftedTokens: 0 }] });
  }
}

/** What a load answers. */
export function loadedOn(spec: LoadSpec) {
  const { target } = spec;
  const settings = requiredSettings(spec);
  const { contextSize = 4096 } = settings;
  return {
    facts: { device: target.profile.name, contextSize, trainedContextSize: 8192, generates: true },
    vocabulary: { flags: new Uint8Array(100) },
    plan: { settings: { ...settings, contextSize }, memory: { contextSize } },
    warmth: { shapes: 0, skipped: 0, compiled: 0 },
  };
}

const USUAL: Handlers = { load: loadedOn, slots: () => [], flush() {} };

/** A launcher of doubles on devices of these names, and every worker that it has started. */
export function launcherOn(
  devices: string[],
  handlers: Handlers = {},
  given: Partial<ModelSettings> = {},
  limits?: LoadSpec["limits"],
) {
  const runtime = { manifest: { name: "added", hash: "a hash" }, traits: {} };
  const targets = devices.map((name) => ({ profile: { name }, runtime, environment: {}, reason: "a test" }) as Target);
  const settings = { ...DEFAULT_SETTINGS, path: "model.gguf", ...given };
  const workers: WorkerDouble[] = [];
  const spawn = (target: Target, nextId: () => number) =>
    workers[workers.push(new WorkerDouble(target, nextId, handlers)) - 1] as unknown as WorkerProcess;
  const spec = { settings, limits, model: { path: settings.path, geometryKey: "a key" } } as LoadSpec;
  return { launcher: new Launcher(spec, targets, undefined, spawn), workers };
}
