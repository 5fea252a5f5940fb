import pRetry from "p-retry";
import { counter, DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadLimits, LoadSpec, Target } from "../../common/protocol/load.ts";
import type { Loaded } from "../../common/protocol/worker.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { BUILT_IN, embeddedRuntime } from "../../runtime/embedded.ts";
import { requireNodes } from "../../runtime/node/reach.ts";
import { ChunkLimit } from "./chunk-limit.ts";
import { loadFailure, nameOf, WorkerProcess } from "./process.ts";

/** A worker with its model loaded. */
export interface Launched {
  process: WorkerProcess;
  target: Target;
  loaded: Loaded;
}

/** A device that has had this many faults within the period, with no request to blame, is given up. */
const FLAKY = { faults: 5, periodMs: 600_000 };

/** A reload may take this long, plus some multiple of the first load, before it counts as hung. */
const RELOAD = { baseMs: 30_000, factor: 4 };

/** A device that has just failed may be resetting, so a failed reload is tried once more after this long. */
const SECOND_TRY_MS = 1000;

/** Starts workers for one model, on the first of its targets that works. */
export class Launcher {
  readonly nextId = counter();
  /** The targets that have been given up. */
  readonly passedOver: Target[] = [];
  private faultTimes: number[] = [];
  private firstLoadMs = 0;
  private chunks?: { target: Target; limit: ChunkLimit };

  /** `prepare` adds what probes have found about a target, and throws `DeviceAbsent` if that must not run it. */
  constructor(
    private spec: Omit<LoadSpec, "target">,
    private targets: Target[],
    private readonly prepare: (spec: LoadSpec) => Promise<LoadSpec> = async (spec) => spec,
    private readonly spawn = (target: Target, nextId: () => number) => new WorkerProcess(target, nextId),
  ) {}

  /** Puts further limits on all later workers. */
  limit(limits: LoadLimits): void {
    this.spec = { ...this.spec, limits: { ...this.spec.limits, ...limits } };
  }

  /** Shortens the prompt chunks of later workers. Returns false if they are as short as they can be. */
  shortenChunks(): boolean {
    return this.chunks?.limit.lower() ?? false;
  }

  /** Starts the first worker. It passes over a device that is absent, and throws any other failure. */
  async start(signal?: AbortSignal): Promise<Launched> {
    const began = performance.now();
    const launched = await this.firstThatWorks(
      () => this.launch(false, signal),
      (error) => error instanceof DeviceAbsent,
    );
    this.firstLoadMs = performance.now() - began;
    // Requests were accepted for this context, so a replacement must not choose another.
    this.limit({ contextSize: launched.loaded.plan.settings.contextSize });
    return launched;
  }

  /** Replaces a worker, passing over a device that fails to load or to compute. */
  async restart(signal: AbortSignal, blamesDevice: boolean): Promise<Launched> {
    // A lost node is no reason to give up this machine's device.
    await requireNodes(this.spec.settings.rpc);
    const now = performance.now();
    if (blamesDevice) this.faultTimes = [...this.faultTimes.filter((time) => now - time < FLAKY.periodMs), now];
    if (this.faultTimes.length >= FLAKY.faults && this.targets.length > 1) this.passOver("it keeps failing");
    return this.firstThatWorks(
      () => pRetry(() => this.reload(signal), { retries: 1, minTimeout: SECOND_TRY_MS, signal }),
      () => !signal.aborted,
    );
  }

  private async reload(signal: AbortSignal): Promise<Launched> {
    // The cache folder may have been emptied since the first load.
    if (this.targets[0]?.runtime.manifest.name === BUILT_IN) await embeddedRuntime();
    const limit = RELOAD.baseMs + RELOAD.factor * this.firstLoadMs + 1000 * this.spec.settings.watchdogSeconds;
    return this.launch(true, AbortSignal.any([signal, AbortSignal.timeout(Math.ceil(limit))]));
  }

  private async firstThatWorks(
    attempt: () => Promise<Launched>,
    mayPassOver: (error: unknown) => boolean,
  ): Promise<Launched> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (this.targets.length === 1 || !mayPassOver(error)) throw error;
        this.passOver(messageOf(error));
      }
    }
  }

  private passOver(why: string): void {
    const [given, next, ...rest] = this.targets;
    if (!given || !next) return;
    log.info(`using ${nameOf(next)} instead of ${nameOf(given)}: ${why}`);
    this.passedOver.push(given);
    this.targets = [{ ...next, reason: `${nameOf(this.passedOver[0] ?? given)} is unavailable` }, ...rest];
    this.faultTimes = [];
  }

  private withChunkLimit(spec: LoadSpec): LoadSpec {
    const { target } = spec;
    if (this.chunks?.target !== target) this.chunks = { target, limit: new ChunkLimit(spec) };
    const { tokens } = this.chunks.limit;
    if (!tokens) return spec;
    const undo = "run engine devices --clear chunks to undo that";
    log.info(`prompts go in chunks of ${tokens} tokens, since longer ones have lost the device: ${undo}`);
    return { ...spec, limits: { ...spec.limits, microBatchSize: tokens } };
  }

  private async launch(selfTest: boolean, signal?: AbortSignal): Promise<Launched> {
    const [target] = this.targets;
    if (!target) throw new UserError("no device can run this model");
    const spec = this.withChunkLimit(await this.prepare({ ...this.spec, target }));
    signal?.throwIfAborted();
    const process = this.spawn(target, this.nextId);
    const abandon = () => process.kill("it did not finish loading");
    signal?.addEventListener("abort", abandon);
    try {
      const loaded = await process.loading(
        spec.settings.watchdogSeconds,
        process.main.call("load", { ...spec, selfTest }),
      );
      return { process, target, loaded };
    } catch (error) {
      await process.kill();
      throw loadFailure(error, target, `loading ${spec.model.path}`);
    } finally {
      signal?.removeEventListener("abort", abandon);
    }
  }
}
