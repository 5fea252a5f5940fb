import PQueue from "p-queue";
import type { Health } from "../../common/inference/inference.ts";
import type { Metrics } from "../../common/inference/metrics.ts";
import { DoesNotFit, messageOf, RequestError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { suggestion } from "../../common/support/suggest.ts";
import type { ModelSummary } from "../../models/summary.ts";
import { Gate, type Leave } from "./gate.ts";
import { modelNamed } from "./names.ts";
import type { Offer } from "./offer.ts";
import { PoolEntry } from "./pool-entry.ts";
import { Redirects } from "./redirects.ts";
import { rivalsOf } from "./rivals.ts";
import type { Loader, LoadOptions, ServedModel } from "./served-model.ts";
import type { Lease, ModelListing, Service } from "./service.ts";

const STOPPING = "the server is stopping";

/** How long other loads wait for a command whose config gives no size. After that, it goes on starting beside them. */
const TURN_MS = 5000;

/**
 * Loads models on demand, one at a time and in the order asked for. When there is no room, the least recently used
 * idle model is unloaded. If all are busy, one of them drains: it takes no new requests, and is unloaded when its last
 * one ends. So no request is cut short, and a busy model cannot keep another out for ever. A load whose clients have
 * all left goes on until it holds up another load.
 */
export class ModelPool implements Service {
  readonly redirects = new Redirects();
  /** Models that the config no longer offers stay here until they are unloaded, since they still take memory. */
  private models: PoolEntry[];
  private readonly stopping = new AbortController();
  private change = Promise.withResolvers<void>();
  /** Models arrive one at a time and in order. A turn here includes the wait for other models to drain and leave. */
  private readonly arrivals = new Gate<PoolEntry>(() => this.announceChange());
  /**
   * Every load passes this gate, a loaded model's later ones too, so that no two count the same free memory. It is never
   * held during a wait for a model to drain, because one of that model's requests may be waiting here for a worker.
   */
  private readonly loads = new Gate<PoolEntry>(() => this.announceChange());
  /** For each newcomer, the models that take no new requests so that they can leave for it. */
  private readonly draining = new Set<PoolEntry[]>();
  /**
   * Reading a model's header blocks for some milliseconds. Headers are read one at a time, so that other requests run
   * in between.
   */
  private readonly headers = new PQueue({ concurrency: 1 });
  private readonly claimedPorts = new Set<number>();
  private started = false;

  constructor(
    offers: Offer[],
    readonly metrics: Metrics,
    private readonly maxLoaded = Infinity,
    readonly download?: Service["download"],
    /** Set for a server of all the downloaded models, whose clients take a 404 as the cue to pull a model. */
    private readonly needsExactNames = false,
  ) {
    this.models = offers.map((offer) => new PoolEntry(offer, () => this.announceChange()));
  }

  /** Loads the pinned models, and gives what went wrong with any. */
  async start(): Promise<unknown[]> {
    const results = await Promise.allSettled(this.pinned.map((model) => this.summon(model)));
    this.started = true;
    this.announceChange();
    void this.preload(this.models.filter(({ offer }) => offer.preload));
    return results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
  }

  /**
   * Only pinned models count, and not while they reload after being idle: a launcher would kill a server that reported
   * that.
   */
  health(): Health {
    if (this.stopping.signal.aborted) return { status: "stopping", detail: STOPPING };
    const reports = this.pinned.filter((model) => model.inMemory || !this.started).map((model) => model.health());
    return reports.find((health) => health && health.status !== "ok") ?? { status: "ok" };
  }

  list(): ModelListing[] {
    return this.offered.map((model) => model.listing());
  }

  lookUp(name: string | undefined): ModelListing | undefined {
    return this.named(name)?.listing();
  }

  async summary(name: string): Promise<ModelSummary | undefined> {
    return this.named(name)?.summary(this.headers);
  }

  /** Offers these from now on. A model that is not among them, or has changed, leaves once its requests have finished. */
  update(offers: Offer[]): void {
    const before = this.offered;
    const unchanged = ({ name, identity }: Offer) =>
      before.find(({ offer }) => offer.name === name && offer.identity === identity);
    const now = offers.map((offer) => unchanged(offer) ?? new PoolEntry(offer, () => this.announceChange()));
    for (const model of before.filter((each) => !now.includes(each))) void this.retire(model);
    this.models = [...now, ...this.models.filter(({ retired }) => retired)];
    void this.preload(now.filter((model) => !before.includes(model) && (model.offer.pinned || model.offer.preload)));
  }

  async acquire(name: string | undefined, signal: AbortSignal, keepSeconds?: number): Promise<Lease> {
    if (this.stopping.signal.aborted) throw new RequestError("unavailable", STOPPING);
    const model = this.find(name);
    const { unavailable } = model.offer.about ?? {};
    if (unavailable)
      throw new RequestError("invalid", `${model.offer.name} cannot be served, since ${unavailable}`, "model");
    model.leaveIfOutdated();
    const lease = model.wait(signal, keepSeconds);
    if (model.inMemory && !model.departure && !this.isDraining(model)) model.admit();
    else if (!model.arrival) this.summon(model).catch((error) => this.report(model, error));
    // The model is already queued, perhaps for a client that has left. It is wanted again, so a load ahead of it may
    // have to give way.
    else this.announceChange();
    return lease;
  }

  async unload(name: string): Promise<void> {
    const model = this.find(name);
    // Requests that already wait for it are served first.
    const { arrival } = model;
    while (arrival && model.arrival === arrival && this.isNeeded(model)) await this.change.promise;
    await model.leave("on request");
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.announceChange();
    for (const model of this.models) model.refuse(new RequestError("unavailable", STOPPING));
    await Promise.all(this.models.map((model) => model.stop()));
  }

  private get offered(): PoolEntry[] {
    return this.models.filter(({ retired }) => !retired);
  }

  private get pinned(): PoolEntry[] {
    return this.offered.filter(({ offer }) => offer.pinned);
  }

  /** The models that are loaded or loading on this machine. */
  private get resident(): PoolEntry[] {
    return this.models.filter(({ takesRoom, offer }) => takesRoom && !offer.remote);
  }

  private async preload(models: PoolEntry[]): Promise<void> {
    for (const { offer } of models) {
      // A failure has been logged already.
      const lease = await this.acquire(offer.name, this.stopping.signal).catch(() => undefined);
      lease?.release();
    }
  }

  private async retire(model: PoolEntry): Promise<void> {
    model.retired = true;
    // Requests that came before the change may still wait for it, and bring it in again.
    while (this.isNeeded(model) || model.takesRoom)
      await (this.isNeeded(model) ? this.change.promise : model.leave("since the config has changed"));
    this.models = this.models.filter((each) => each !== model);
  }

  private named(name: string | undefined): PoolEntry | undefined {
    const { offered } = this;
    // A lone model usually answers to any name.
    if (offered.length === 1 && !(this.needsExactNames && name)) return offered[0];
    const offers = offered.map(({ offer }) => offer);
    const found = modelNamed(offers, name ?? "");
    return offered.find(({ offer }) => offer === found);
  }

  private find(name: string | undefined): PoolEntry {
    const model = this.named(name);
    if (model) return model;
    const names = this.offered.filter(({ offer }) => offer.about?.listed !== "no").map(({ offer }) => offer.name);
    const served = `this server has ${names.join(", ") || "none yet: engine models suggests some"}`;
    if (!name) throw new RequestError("invalid", `name a model: ${served}`, "model");
    throw new RequestError("not_found", `there is no model "${name}": ${suggestion(name, names) ?? served}`, "model");
  }

  private summon(model: PoolEntry): Promise<void> {
    model.arrival = this.bringIn(model).catch((error) => {
      model.arrival = undefined;
      model.refuse(new RequestError("unavailable", `cannot load ${model.offer.name}: ${messageOf(error)}`));
      this.announceChange();
      throw error;
    });
    return model.arrival;
  }

  private async bringIn(model: PoolEntry): Promise<void> {
    const loader = await model.offer.prepare();
    // A load that was stopped and is wanted again goes to the back of the queue. Otherwise a client that keeps retrying
    // would block it.
    do await model.departure;
    while (!(await (model.offer.remote ? this.load(model, loader) : this.arriveInTurn(model, loader))));
  }

  private async arriveInTurn(model: PoolEntry, loader: Loader): Promise<boolean> {
    const endTurn = await this.arrivals.enter(model);
    return this.load(model, loader, endTurn).finally(endTurn);
  }

  /** Makes room for a model and loads it. Returns false if the model is still wanted and has to queue again. */
  private async load(model: PoolEntry, loader: Loader, endTurn?: Leave): Promise<boolean> {
    const { offer } = model;
    while (!model.inMemory && !model.departure && this.isNeeded(model)) {
      const leaving = rivalsOf(
        offer,
        this.resident.map((other) => other.offer),
      );
      const rivals = this.resident.filter((other) => leaving.includes(other.offer));
      if (rivals.length > 0) {
        await this.makeWay(model, rivals);
        continue;
      }
      if (!offer.remote && this.resident.length >= this.maxLoaded) {
        await this.makeRoom(model, new UserError(`pinned models take all of --max-loaded ${this.maxLoaded}`));
        continue;
      }
      try {
        await model.load((signal) => this.runLoader(model, loader, signal, endTurn), this.stopping.signal);
        if (!model.inMemory) break;
        if (this.stopping.signal.aborted) await model.stop();
      } catch (error) {
        if (!(error instanceof DoesNotFit) || error.hopeless) throw error;
        await this.makeRoom(model, error);
      }
    }
    // No await may come between this check and the end, or a request that arrives then would wait for ever.
    if (this.isNeeded(model) && (!model.inMemory || model.departure)) return false;
    model.arrival = undefined;
    model.admit();
    this.announceChange();
    return true;
  }

  /** Runs a model's loader inside the gate, and gives it the means to pass the gate again later. */
  private async runLoader(
    model: PoolEntry,
    loader: Loader,
    signal: AbortSignal,
    endTurn?: Leave,
  ): Promise<ServedModel> {
    const inTurn: LoadOptions["inTurn"] = (load, cancelled) => this.loads.pass(model, load, cancelled);
    const leave = model.offer.remote ? undefined : await this.loads.enter(model, signal);
    const letOthersPass = () => {
      leave?.();
      endTurn?.();
    };
    const timer = model.offer.unsized ? setTimeout(letOthersPass, TURN_MS) : undefined;
    try {
      const canMakeRoom = this.unloadable.some((other) => other !== model);
      return await loader({ signal, claimedPorts: this.claimedPorts, canMakeRoom, inTurn });
    } finally {
      clearTimeout(timer);
      leave?.();
    }
  }

  /** Returns once all of `rivals` have left or nobody needs them to. */
  private async makeWay(newcomer: PoolEntry, rivals: PoolEntry[]): Promise<void> {
    using _drained = this.drain(rivals);
    while (this.isNeeded(newcomer) && rivals.some(({ takesRoom }) => takesRoom)) {
      for (const rival of rivals) if (!this.isInUse(rival)) void rival.leave(`to make way for ${newcomer.offer.name}`);
      await this.change.promise;
    }
  }

  /** Returns once a model has left or nobody needs the room. Throws `refusal` when no model may leave. */
  private async makeRoom(newcomer: PoolEntry, refusal: Error): Promise<void> {
    const before = this.resident;
    const mayLeave = this.unloadable;
    // A model that is already being unloaded comes first, and then the least recently used.
    mayLeave.sort((a, b) => Number(!a.departure) - Number(!b.departure) || a.lastUsed - b.lastUsed);
    if (mayLeave.length === 0) throw refusal;
    const idle = () => mayLeave.find((model) => !this.isInUse(model));
    using _drained = this.drain(idle() ? [] : mayLeave.slice(0, 1));
    while (this.isNeeded(newcomer) && before.every(({ takesRoom }) => takesRoom)) {
      const next = idle();
      if (next) return await next.leave(`to make room for ${newcomer.offer.name}`);
      await this.change.promise;
    }
  }

  /** The models that may leave to make room for another. */
  private get unloadable(): PoolEntry[] {
    return this.resident.filter(({ offer, departure }) => departure || (!offer.pinned && !offer.group?.persistent));
  }

  /** Holds back the new requests of these models until it is disposed of. */
  private drain(models: PoolEntry[]): Disposable {
    this.draining.add(models);
    return {
      [Symbol.dispose]: () => {
        this.draining.delete(models);
        for (const model of models) if (!model.departure && !this.isDraining(model)) model.admit();
      },
    };
  }

  private isDraining(model: PoolEntry): boolean {
    return [...this.draining].some((models) => models.includes(model));
  }

  private isInUse(model: PoolEntry): boolean {
    return model.busy || (model.loading && this.isNeeded(model));
  }

  private isNeeded(model: PoolEntry): boolean {
    return !this.stopping.signal.aborted && (model.wanted || (model.offer.pinned && !this.started));
  }

  private report(model: PoolEntry, error: unknown): void {
    if (!this.stopping.signal.aborted) log.error(`cannot load ${model.offer.name}: ${messageOf(error)}`);
  }

  /** Stops a load that no request waits for, if it holds up another model's. */
  private abandonUnwantedLoad(): void {
    const current = this.arrivals.inside;
    if (!current?.loading || this.isNeeded(current)) return;
    const next =
      this.arrivals.waiting.find((model) => !model.inMemory && this.isNeeded(model)) ??
      this.loads.waiting.find((model) => model !== current);
    if (next) void current.leave(`to make way for ${next.offer.name}`);
  }

  private announceChange(): void {
    this.abandonUnwantedLoad();
    this.change.resolve();
    this.change = Promise.withResolvers();
  }
}
