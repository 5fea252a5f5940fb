import { stat } from "node:fs/promises";
import type PQueue from "p-queue";
import type { Health } from "../../common/inference/inference.ts";
import { messageOf, RequestError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import type { ModelSummary } from "../../models/summary.ts";
import type { Offer } from "./offer.ts";
import type { ServedModel } from "./served-model.ts";
import type { Lease, ModelListing } from "./service.ts";

/** A request that waits for its lease. */
interface Waiter extends PromiseWithResolvers<Lease> {
  keepSeconds?: number;
}

/** One offered model: whether it is in memory, who uses it and who waits for it. The pool decides when it moves. */
export class PoolEntry {
  /** Set while the pool is bringing the model in. */
  arrival?: Promise<void>;
  /** Set from when the model takes no more requests until its memory is free. */
  departure?: Promise<void>;
  lastUsed = 0;
  /** Set once the config no longer offers it. It then only finishes its requests. */
  retired = false;

  private loaded?: ServedModel;
  private attempt?: { abandoned: AbortController; over: Promise<void> };
  private leases = 0;
  private idleTimer?: Timer;
  private unloadsAt?: number;
  /** The idle time that a request last asked for with `keep_alive`. It replaces the offer's. */
  private keptSeconds?: number;
  private summarized?: Promise<ModelSummary | undefined>;
  private summarizedStamp?: string;
  private drained?: PromiseWithResolvers<void>;
  private readonly waiters = new Set<Waiter>();

  constructor(
    readonly offer: Offer,
    /** Called when a request ends or gives up, and when the model has left. */
    private readonly onChange: () => void,
  ) {}

  get inMemory(): boolean {
    return this.loaded !== undefined;
  }

  /** Whether its loader is running. */
  get loading(): boolean {
    return this.attempt !== undefined;
  }

  get takesRoom(): boolean {
    return this.inMemory || this.loading;
  }

  get busy(): boolean {
    return this.leases > 0;
  }

  get wanted(): boolean {
    return this.waiters.size > 0;
  }

  listing(): ModelListing {
    const { name, aliases, path, outside, remote, idleSeconds, filters, about, tags } = this.offer;
    const state = this.loaded ? "loaded" : this.arrival ? "loading" : "unloaded";
    const described = this.loaded?.describe();
    return {
      name,
      aliases,
      path: described?.path ?? path,
      state,
      outside,
      remote,
      idleSeconds,
      filters,
      about,
      tags,
      url: described?.url,
      hasInternals: this.loaded?.internals && true,
      requests: this.leases + this.waiters.size || undefined,
      waiting: this.waiters.size || undefined,
      unloadsAt: this.unloadsAt,
      unloading: this.departure && true,
    };
  }

  /**
   * What the model's files say of it. They are read through `queue`, the first time and after an unloaded model's file
   * has changed.
   */
  async summary(queue: PQueue): Promise<ModelSummary | undefined> {
    const { summarize, path } = this.offer;
    if (summarize && !this.loaded) {
      const stamp = await stat(path).then(({ ino, ctimeMs }) => `${ino} ${ctimeMs}`, String);
      if (stamp !== this.summarizedStamp) this.summarized = undefined;
      this.summarizedStamp = stamp;
    }
    this.summarized ??= summarize && queue.add(summarize).catch(() => (this.summarized = undefined));
    const summary = await this.summarized;
    return summary && { ...summary, ...this.loaded?.describe().facts };
  }

  health(): Health | undefined {
    // A failed model is unloaded here. Otherwise it would stay failed, since only a request reloads it and a load
    // balancer sends none to a failed server.
    if (this.loaded?.health().status === "failed") this.leaveIfOutdated();
    if (this.loaded) return this.departure ? undefined : this.loaded.health();
    return this.arrival && { status: "loading", detail: `loading ${this.offer.name}` };
  }

  /** Waits for `admit` or `refuse`. */
  wait(signal: AbortSignal, keepSeconds?: number): Promise<Lease> {
    const { name, maxRequests = Infinity } = this.offer;
    if (this.leases + this.waiters.size >= maxRequests) {
      throw new RequestError("busy", `${name} already has its limit of ${maxRequests} requests: retry shortly`);
    }
    const waiter = { ...Promise.withResolvers<Lease>(), keepSeconds };
    const giveUp = () => {
      this.waiters.delete(waiter);
      waiter.reject(new RequestError("unavailable", `the request was cancelled while ${this.offer.name} was loading`));
      this.onChange();
    };
    this.waiters.add(waiter);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp);
    return waiter.promise.finally(() => signal.removeEventListener("abort", giveUp));
  }

  /** Gives every waiting request its lease at once, so that the model is not unloaded before they have used it. */
  admit(): void {
    if (!this.loaded) return;
    for (const { resolve, keepSeconds } of this.waiters) {
      if (!this.offer.pinned) this.keptSeconds = keepSeconds ?? this.keptSeconds;
      resolve(this.lease(this.loaded));
    }
    this.waiters.clear();
  }

  refuse(error: RequestError): void {
    for (const waiter of this.waiters) waiter.reject(error);
    this.waiters.clear();
  }

  /** Loads the model and admits the waiting requests. If `leave` cancels the load, it returns without an error. */
  async load(loader: (signal: AbortSignal) => Promise<ServedModel>, stopping: AbortSignal): Promise<void> {
    const abandoned = new AbortController();
    const over = Promise.withResolvers<void>();
    this.attempt = { abandoned, over: over.promise };
    try {
      this.loaded = await loader(AbortSignal.any([stopping, abandoned.signal]));
    } catch (error) {
      if (!abandoned.signal.aborted) throw error;
    } finally {
      this.attempt = undefined;
      over.resolve();
    }
    if (abandoned.signal.aborted) return;
    this.summarized = undefined;
    this.lastUsed = performance.now();
    this.startIdleTimer();
    this.loaded?.whenEnded?.(() => this.leaveIfOutdated());
    this.admit();
  }

  /** Unloads the model once its requests have finished, or gives up its load. */
  leave(reason: string): Promise<void> {
    if (!this.takesRoom) return Promise.resolve();
    this.departure ??= this.depart(reason);
    return this.departure;
  }

  /** Unloads a model whose files have changed or whose process has ended, so that the next request loads it again. */
  leaveIfOutdated(): void {
    const why = this.loaded?.outdated?.();
    if (why && !this.departure) void this.leave(`because ${why}`);
  }

  /** Stops the model at once, which also ends its open requests. */
  async stop(): Promise<void> {
    this.stopIdleTimer();
    try {
      await this.loaded?.stop();
    } catch (error) {
      log.warn(`${this.offer.name} did not stop cleanly: ${messageOf(error)}`);
    }
  }

  private async depart(reason: string): Promise<void> {
    const { attempt } = this;
    attempt?.abandoned.abort();
    if (attempt) await attempt.over;
    this.drained = Promise.withResolvers();
    if (this.busy) await this.drained.promise;
    await this.stop();
    this.loaded = undefined;
    this.keptSeconds = undefined;
    this.departure = undefined;
    log.info(`${attempt ? "stopped loading" : "unloaded"} ${this.offer.name} ${reason}`);
    this.onChange();
  }

  private lease(model: ServedModel): Lease {
    let held = true;
    this.leases++;
    this.stopIdleTimer();
    const release = () => {
      if (!held) return;
      held = false;
      this.lastUsed = performance.now();
      if (--this.leases > 0) return;
      this.drained?.resolve();
      if (!this.departure) this.startIdleTimer();
      this.onChange();
    };
    return { name: this.offer.name, model, release };
  }

  private startIdleTimer(): void {
    const seconds = this.keptSeconds ?? (this.offer.idleSeconds || Infinity);
    // A longer delay would overflow the timer, so it counts as no limit.
    if (seconds * 1000 >= 2 ** 31) return;
    this.unloadsAt = Date.now() + seconds * 1000;
    this.idleTimer = setTimeout(() => this.leave(`after ${seconds} s idle`), seconds * 1000).unref();
  }

  private stopIdleTimer(): void {
    clearTimeout(this.idleTimer);
    this.unloadsAt = undefined;
  }
}
