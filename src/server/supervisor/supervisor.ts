import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import type {
  AheadWork,
  Generation,
  Prompt,
  PromptPart,
  Route,
  Run,
  Tokenizing,
} from "../../common/inference/generation.ts";
import type { EraseScope, Health, Inference, LoadedFacts, SlotStatus } from "../../common/inference/inference.ts";
import { Metrics } from "../../common/inference/metrics.ts";
import type { WarmProgress } from "../../common/inference/shapes.ts";
import { Vocabulary } from "../../common/inference/vocabulary.ts";
import { RetriedCalls } from "../../common/ipc/retried-calls.ts";
import type { LoadPlan, Target } from "../../common/protocol/load.ts";
import type { Calls } from "../../common/protocol/worker.ts";
import { messageOf, RequestError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { OpenedFiles } from "../../models/opened-files.ts";
import { ActiveRequest } from "./active-request.ts";
import { AheadQueue } from "./ahead-queue.ts";
import { isDeviceLoss, SHORTEST_CHUNK } from "./chunk-limit.ts";
import type { Launched, Launcher } from "./launcher.ts";
import type { Ending, WorkerProcess } from "./process.ts";
import { RequestTable } from "./request-table.ts";
import { SlotLimit } from "./slot-limit.ts";
import { StepMetrics } from "./step-metrics.ts";
import { TurnCache } from "./turn-cache.ts";
import { requireEmbeddable, settle } from "./validate.ts";
import { WorkerWatch } from "./worker-watch.ts";

/** The time that a worker gets to save its prompts to disk before it is ended. What it has not saved is computed again. */
const SAVE_MS = { stop: 2000, outgrown: 10_000, grace: 800 };

/** The cause that is given when a worker is replaced only to join its pools. */
const OUTGROWN = "a request has outgrown its slot's KV pool";

/** The state while the worker is replaced to join its KV pools. That is no fault, so `health` still reports `ok`. */
const JOINING = replacing(OUTGROWN);

const RETRY = { retries: Infinity, minTimeout: 500, maxTimeout: 10_000 };

/** Warm-up is given up at this many faults before its end, since each new worker would meet the same shape. */
const WARM_UP_FAULTS = 2;

/** A model in a worker process. When the worker fails, another takes its place and its requests. */
export class Supervisor implements Inference {
  readonly vocabulary: Vocabulary;
  private state: Health = { status: "ok" };
  /** Settles when the present attempt to replace the worker does. */
  private replaced: Promise<unknown> = Promise.resolve();
  private reserved = 0;
  private warmShare = 1;
  private warmUpFaults = 0;
  private readonly requests: RequestTable;
  private readonly turns: TurnCache;
  private readonly stepMetrics: StepMetrics;
  private readonly calls = new RetriedCalls({
    usual: () => this.readyWorker(),
    blame: ({ message }) => new RequestError("internal", `this request ended the worker twice: ${message}`),
  });
  private readonly ahead = new AheadQueue({
    isIdle: () => this.reserved === 0 && this.requests.size === 0 && this.state.status === "ok",
    compute: (generation, signal) => this.computeUnasked(generation, signal),
  });
  /** Work ahead is counted here, so that the server's series speak of clients' requests alone. */
  private unreported?: Metrics;
  private watch?: WorkerWatch;
  private readonly stopped = new AbortController();

  constructor(
    private readonly launcher: Launcher,
    private worker: Launched,
    private readonly metrics: Metrics,
    readonly files = new OpenedFiles(),
  ) {
    this.vocabulary = new Vocabulary(worker.loaded.vocabulary);
    this.turns = new TurnCache(this.vocabulary, this.tokenizeInWorker.bind(this));
    this.requests = new RequestTable();
    this.stepMetrics = new StepMetrics(metrics);
    this.adopt(worker);
  }

  get facts(): LoadedFacts {
    return this.worker.loaded.facts;
  }

  get target(): Target {
    return this.worker.target;
  }

  /** The targets that this model's workers have given up. */
  get passedOver(): readonly Target[] {
    return this.launcher.passedOver;
  }

  get plan(): LoadPlan {
    return this.worker.loaded.plan;
  }

  health(): Health {
    // A program that watches `/health`, such as Lemonade, might kill the server for any other status.
    if (this.state === JOINING) return { status: "ok" };
    if (this.state.status !== "ok" || this.plan.settings.warm !== "block" || this.warmShare === 1) return this.state;
    return { status: "warming", detail: "kernels are being compiled", progress: this.warmShare };
  }

  tokenize(parts: PromptPart[], addSpecial: boolean, how: Tokenizing = {}): Promise<Prompt> {
    if (how.cachePrompt) return this.turns.tokenize(parts, addSpecial, how);
    return this.tokenizeInWorker(parts, addSpecial, how.start);
  }

  private tokenizeInWorker(parts: PromptPart[], addSpecial: boolean, start = 0): Promise<Prompt> {
    return this.calls.ask((worker) => worker.tokenizer.call("tokenize", { parts, addSpecial, start }));
  }

  reserve(places: number): Disposable {
    const { parallel, maxQueue } = this.plan.settings;
    if (this.reserved >= parallel + maxQueue) {
      this.metrics.rejections.inc();
      throw new RequestError("busy", `${maxQueue} requests are already waiting: retry shortly, or raise --max-queue`);
    }
    this.reserved += places;
    this.ahead.giveWay();
    return {
      [Symbol.dispose]: () => {
        this.reserved -= places;
        this.ahead.resume();
      },
    };
  }

  async generate(given: Generation, signal: AbortSignal, why?: Omit<Route, "device">): Promise<Run> {
    const generation = settle(given, this.facts, this.vocabulary);
    const { grammar } = generation;
    if (grammar) await this.calls.ask((worker) => worker.tokenizer.call("checkGrammar", grammar));
    this.requireAvailable();
    signal.throwIfAborted();
    this.ahead.giveWay();
    return this.submit(generation, this.metrics, signal, why);
  }

  computeAhead(work: AheadWork, signal: AbortSignal): void {
    this.ahead.add(work, signal);
  }

  private async computeUnasked(given: Generation, signal: AbortSignal): Promise<void> {
    // A guess is no reason to replace the worker with one whose slots are larger.
    if (given.prompt.tokens.length + 1 >= (this.plan.joinAbove ?? Infinity)) return;
    this.unreported ??= new Metrics();
    const generation = settle({ ...given, reportsProgress: true }, this.facts, this.vocabulary);
    const run = this.submit(generation, this.unreported, signal);
    try {
      await Array.fromAsync(run);
    } finally {
      const { cachedTokens, processedTokens = cachedTokens } = run.progress;
      this.metrics.aheadTokens.inc(processedTokens - cachedTokens);
    }
  }

  private submit(generation: Generation, metrics: Metrics, signal: AbortSignal, why?: Omit<Route, "device">): Run {
    const id = this.launcher.nextId();
    const route = { device: this.facts.device, reason: this.target.reason, ...why };
    const cancel = () => request.finish(new RequestError("unavailable", "the request was cancelled"));
    const request = new ActiveRequest(id, generation, route, metrics, () => {
      signal.removeEventListener("abort", cancel);
      this.requests.remove(id);
      this.ahead.resume();
    });
    signal.addEventListener("abort", cancel);
    if (generation.maxTokens > 0) this.requests.add(request);
    else request.finish();
    return request;
  }

  async embed(inputs: number[][], signal: AbortSignal): Promise<Float32Array[]> {
    requireEmbeddable(inputs, this.facts, this.vocabulary);
    this.requireAvailable();
    signal.throwIfAborted();
    const id = this.launcher.nextId();
    const cancel = () => this.worker.process.send({ type: "cancel", id });
    signal.addEventListener("abort", cancel);
    try {
      const vectors = await this.calls.ask(async (worker) => {
        signal.throwIfAborted();
        return worker.main.call("embed", inputs, id);
      });
      if (this.files.overwritten()) throw this.retire();
      this.metrics.promptTokens.inc(inputs.reduce((sum, { length }) => sum + length, 0));
      return vectors;
    } finally {
      signal.removeEventListener("abort", cancel);
    }
  }

  /** Work ahead shows in the first slot from when it is queued, so a worker whose slots are all idle has none left. */
  async slots(): Promise<SlotStatus[]> {
    const slots = await this.calls.ask((worker) => worker.main.call("slots", undefined));
    return slots.map((slot, index) => (index === 0 && this.ahead.size > 0 ? { ...slot, processing: true } : slot));
  }

  eraseCache(scope: EraseScope): Promise<number> {
    this.ahead.clear();
    this.turns.clear();
    return this.calls.ask((worker) => worker.main.call("eraseCache", scope));
  }

  /** A step of handing a prompt's state over. */
  call<Name extends "lack" | "giveBlock" | "takeBlock">(method: Name, argument: Parameters<Calls[Name]>[0]) {
    return this.calls.ask((worker) => worker.main.call(method, argument));
  }

  async stop(): Promise<void> {
    const { process } = this.worker;
    this.state = { status: "stopping", detail: "the model is being unloaded" };
    this.stopped.abort();
    this.ahead.clear();
    this.watch?.stop();
    this.requests.failAll(new RequestError("unavailable", "the server is stopping"));
    await saveCache(process, SAVE_MS.stop);
    await Promise.all([process.kill(), this.replaced]);
  }

  private adopt(worker: Launched): void {
    const { contextSize } = worker.loaded.plan.memory;
    this.worker = worker;
    this.state = { status: "ok" };
    this.stepMetrics.reset(contextSize);
    this.recordWarmth(worker.loaded.warmth);
    this.watch = this.watchOver(worker);
    worker.process.onEvent = (event) => {
      if (event.type === "step" && this.files.overwritten()) return void this.retire();
      this.requests.receive(event);
      this.watch?.receive(event);
      if (event.type === "warm") this.recordWarmth(event.progress);
      if (event.type === "step") this.stepMetrics.record(event, contextSize);
    };
    void worker.process.ended.then((ending) => this.recover(ending));
    // Calls that the fault caught are retried first. If one of them crashes this worker too, no generation is hit.
    void this.calls.settled().then(() => {
      if (this.worker === worker && this.state.status === "ok")
        this.requests.attach(worker.process, this.limitOn(worker));
    });
  }

  private limitOn(worker: Launched): SlotLimit | undefined {
    const { joinAbove = Infinity, settings } = worker.loaded.plan;
    // A request that fills a pool as large as the whole context would gain nothing from joining them.
    if (joinAbove >= settings.contextSize) return undefined;
    return new SlotLimit(joinAbove, this.vocabulary, () => void this.joinPools(worker));
  }

  /** Replaces a worker whose context is divided by one with a single pool, which goes on with every generation. */
  private async joinPools({ process, loaded }: Launched): Promise<void> {
    log.info(
      `a request needs more than its slot's ${loaded.plan.joinAbove} tokens: all requests now share one KV pool`,
    );
    this.launcher.limit({ onePool: true });
    this.requests.withdraw();
    await saveCache(process, SAVE_MS.outgrown);
    await process.kill(OUTGROWN);
  }

  private watchOver({ process, target }: Launched): WorkerWatch {
    return new WorkerWatch(process, {
      seconds: this.plan.settings.watchdogSeconds,
      compiles: target.profile.shapes !== undefined || this.plan.settings.rpc.length > 0,
      hasWork: () => this.requests.size > 0 || this.health().status === "warming",
      isOpen: (id) => this.requests.has(id),
      onStall: (seconds) => {
        const cause = `it made no progress for ${seconds} s`;
        // A process that hangs inside a driver may take long to end, or never end.
        this.state = replacing(cause);
        this.replaced = process.kill(cause);
      },
    });
  }

  private recordWarmth({ shapes, skipped, compiled }: WarmProgress): void {
    this.warmShare = shapes === 0 ? 1 : (skipped + compiled) / shapes;
    this.metrics.warmProgress.set(this.warmShare);
  }

  private async recover(ending: Ending): Promise<void> {
    const { signal } = this.stopped;
    this.watch?.stop();
    this.stepMetrics.reset(0);
    if (signal.aborted) return;
    if (this.files.replaced()) return void this.retire();
    this.state = ending.cause === OUTGROWN ? JOINING : replacing(ending.cause);
    if (this.state === JOINING) this.requests.detach(ending, true);
    const blamesDevice = this.state !== JOINING && this.noteFault(ending);
    // Work ahead is never tried again, since it may be what ended the worker.
    this.ahead.clear();
    const attempt = async (count: number) => {
      this.replaced = this.replace(blamesDevice && count === 1);
      if (!(await this.replaced)) throw new Error("the worker was not replaced");
    };
    // It gives up only when the model is stopped.
    await pRetry(attempt, { ...RETRY, signal }).catch(() => {});
  }

  /** Makes later workers avoid what may have caused a fault. Returns true if only the device can be to blame. */
  private noteFault(ending: Ending): boolean {
    log.warn(`replacing the ${this.worker.target.profile.name} worker: ${ending.cause}`);
    this.metrics.workerRestarts.inc();
    const warming = this.warmShare < 1 && this.plan.settings.warm !== "off";
    if (warming && ++this.warmUpFaults === WARM_UP_FAULTS) {
      log.warn("the worker keeps ending before it is warm: going on as with --warm off");
      this.launcher.limit({ noWarmUp: true });
    }
    // Warm-up computes long chunks too, while there is no request.
    const inLongChunk = this.requests.size > 0 ? this.requests.promptTokens > SHORTEST_CHUNK : warming;
    const shortened = isDeviceLoss(ending.cause) && inLongChunk && this.launcher.shortenChunks();
    return !this.requests.detach(ending, shortened) && !this.calls.retrying && !shortened;
  }

  private async replace(blamesDevice: boolean): Promise<boolean> {
    try {
      const worker = await this.launcher.restart(this.stopped.signal, blamesDevice);
      if (this.files.replaced()) {
        await worker.process.kill();
        throw new Error(this.files.outdated);
      }
      this.adopt(worker);
      log.info(`the model is loaded again on ${this.facts.device}`);
      return true;
    } catch (error) {
      if (this.files.replaced()) this.retire();
      if (this.stopped.signal.aborted) return false;
      const detail = `the model cannot be loaded again: ${messageOf(error)}`;
      if (this.state.status !== "failed") log.error(`${detail}; still trying`);
      this.state = { status: "failed", detail };
      this.requests.failAll(new RequestError("unavailable", detail));
      return false;
    }
  }

  /** Stops for good, because the model's files have changed. Returns the error that its requests get. */
  private retire(): RequestError {
    const detail = `${this.files.outdated} while it was loaded`;
    const error = new RequestError("unavailable", detail);
    if (this.stopped.signal.aborted) return error;
    this.state = { status: "failed", detail };
    this.stopped.abort();
    this.requests.failAll(error);
    void this.worker.process.kill();
    return error;
  }

  private async readyWorker(): Promise<WorkerProcess> {
    while (this.state.status === "recovering") await this.replaced;
    this.requireAvailable();
    return this.worker.process;
  }

  private requireAvailable(): void {
    const { state } = this;
    if (state.status === "failed" || state.status === "stopping") throw new RequestError("unavailable", state.detail);
  }
}

function replacing(cause: string): Health {
  return { status: "recovering", detail: `the worker is being replaced: ${cause}` };
}

async function saveCache({ main }: WorkerProcess, milliseconds: number): Promise<void> {
  const saved = main.call("flush", milliseconds).catch(() => {});
  await Promise.race([saved, sleep(milliseconds + SAVE_MS.grace, undefined, { ref: false })]);
}
