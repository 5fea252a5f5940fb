import PQueue from "p-queue";
import type { Health } from "../inference/inference.ts";
import type { Metrics } from "../inference/metrics.ts";
import type { ModelSummary } from "../models/summary.ts";
import { DoesNotFit, messageOf, RequestError, UserError } from "../support/errors.ts";
import { log } from "../support/log.ts";
import { suggestion } from "../support/suggest.ts";
import { modelNamed } from "./names.ts";
import type { Loader, Offer } from "./offer.ts";
import { ServedModel } from "./served-model.ts";
import type { Lease, ModelListing, Service } from "./service.ts";

const STOPPING = "the server is stopping";

/**
 * Loads models on demand, one at a time and in the order asked for. When there is no room, the least recently used
 * idle model leaves. If all are busy, one takes no new requests until it has drained: so no request is cut, and a
 * busy model cannot keep another out for ever.
 */
export class ModelPool implements Service {
  /** Retired ones stay until they have left, since they still take room. */
  private models: ServedModel[];
  private readonly stopping = new AbortController();
  private change = Promise.withResolvers<void>();
  private readonly loads = new PQueue({ concurrency: 1 });
  private draining?: ServedModel;
  private started = false;

  constructor(
    offers: Offer[],
    readonly metrics: Metrics,
    private readonly maxLoaded = Infinity,
    readonly download?: Service["download"],
  ) {
    this.models = offers.map((offer) => new ServedModel(offer, () => this.announceChange()));
  }

  /** Loads the pinned models, and gives what went wrong with any. */
  async start(): Promise<unknown[]> {
    const results = await Promise.allSettled(this.pinned.map((model) => this.summon(model)));
    this.started = true;
    void this.preload(this.models.filter(({ offer }) => offer.preload));
    return results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
  }

  /** Models that come and go do not count, nor does waking from sleep: a launcher would kill the server for it. */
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
    return this.named(name)?.summary();
  }

  keepAlive(name: string | undefined, seconds: number): void {
    this.named(name)?.keepFor(seconds);
  }

  /** Offers these from now on. A model that is not among them, or has changed, leaves once its requests have finished. */
  update(offers: Offer[]): void {
    const isSame = (a: Offer, b: Offer) => a.name === b.name && a.identity === b.identity;
    const before = this.offered;
    const now = offers.map(
      (offer) =>
        before.find((model) => isSame(model.offer, offer)) ?? new ServedModel(offer, () => this.announceChange()),
    );
    for (const model of before.filter((each) => !now.includes(each))) void this.retire(model);
    this.models = [...now, ...this.models.filter(({ retired }) => retired)];
    void this.preload(now.filter((model) => !before.includes(model) && (model.offer.pinned || model.offer.preload)));
  }

  async acquire(name: string | undefined, signal: AbortSignal): Promise<Lease> {
    if (this.stopping.signal.aborted) throw new RequestError("unavailable", STOPPING);
    const model = this.find(name);
    model.leaveIfOutdated();
    const lease = model.wait(signal);
    if (model.inMemory && !model.departure && model !== this.draining) model.admit();
    else if (!model.arrival) this.summon(model).catch((error) => this.report(model, error));
    return lease;
  }

  async unload(name: string): Promise<void> {
    const model = this.find(name);
    await model.arrival?.catch(() => {});
    await model.leave("on request");
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.announceChange();
    for (const model of this.models) model.refuse(new RequestError("unavailable", STOPPING));
    await Promise.all(this.models.map((model) => model.stop()));
  }

  private get offered(): ServedModel[] {
    return this.models.filter(({ retired }) => !retired);
  }

  private get pinned(): ServedModel[] {
    return this.offered.filter(({ offer }) => offer.pinned);
  }

  /** Those that take room on this machine. */
  private get resident(): ServedModel[] {
    return this.models.filter(({ inMemory, offer }) => inMemory && !offer.remote);
  }

  private async preload(models: ServedModel[]): Promise<void> {
    // A failure has been logged already.
    for (const { offer } of models)
      await this.acquire(offer.name, this.stopping.signal).then(
        ({ release }) => release(),
        () => {},
      );
  }

  private async retire(model: ServedModel): Promise<void> {
    model.retired = true;
    // Requests that came before the change may still wait for it, and bring it in again.
    while (model.arrival || model.inMemory)
      await (model.arrival?.catch(() => {}) ?? model.leave("since the config has changed"));
    this.models = this.models.filter((each) => each !== model);
  }

  private named(name: string | undefined): ServedModel | undefined {
    const { offered } = this;
    // Clients of a server that downloads take a 404 as their cue to ask for that.
    if (offered.length === 1 && !(this.download && name)) return offered[0];
    const found = modelNamed(
      offered.map(({ offer }) => offer),
      name ?? "",
    );
    return offered.find(({ offer }) => offer === found);
  }

  private find(name: string | undefined): ServedModel {
    const model = this.named(name);
    if (model) return model;
    const names = this.offered.filter(({ offer }) => offer.about?.listed !== "no").map(({ offer }) => offer.name);
    const served = `this server has ${names.join(", ") || "none, until engine pull OWNER/NAME downloads one"}`;
    if (!name) throw new RequestError("invalid", `name a model: ${served}`, "model");
    throw new RequestError("not_found", `there is no model "${name}": ${suggestion(name, names) ?? served}`, "model");
  }

  private summon(model: ServedModel): Promise<void> {
    model.arrival = this.bringIn(model).catch((error) => {
      model.arrival = undefined;
      model.refuse(new RequestError("unavailable", `cannot load ${model.offer.name}: ${messageOf(error)}`));
      throw error;
    });
    return model.arrival;
  }

  private async bringIn(model: ServedModel): Promise<void> {
    const loader = await model.offer.prepare();
    await model.departure;
    await (model.offer.remote ? this.load(model, loader) : this.loads.add(() => this.load(model, loader)));
  }

  private async load(model: ServedModel, loader: Loader): Promise<void> {
    const { signal } = this.stopping;
    while (model.departure) await model.departure;
    while (!model.inMemory && this.isNeeded(model)) {
      const rivals = this.resident.filter((other) => displaces(model.offer, other.offer));
      if (rivals.length > 0) {
        await Promise.all(rivals.map((rival) => rival.leave(`to make way for ${model.offer.name}`)));
        continue;
      }
      if (!model.offer.remote && this.resident.length >= this.maxLoaded) {
        await this.makeRoom(model, new UserError(`pinned models take all of --max-loaded ${this.maxLoaded}`));
        continue;
      }
      try {
        await model.load(loader, signal);
        if (signal.aborted) await model.stop();
      } catch (error) {
        if (!(error instanceof DoesNotFit) || error.hopeless) throw error;
        await this.makeRoom(model, error);
      }
    }
    // No await may come between the loop's last check and here, or a request that arrives then would wait for ever.
    model.arrival = undefined;
    model.admit();
  }

  /** Returns once a model has left or nobody needs the room. Throws `refusal` when no model may leave. */
  private async makeRoom(newcomer: ServedModel, refusal: Error): Promise<void> {
    try {
      while (this.isNeeded(newcomer)) {
        const leaving = this.models.find((model) => model.departure);
        const others = this.resident.filter(({ offer }) => !offer.pinned && !offer.group?.persistent);
        others.sort((a, b) => a.lastUsed - b.lastUsed);
        const next = leaving ?? others.find((model) => !model.busy);
        if (next) return await next.leave(`to make room for ${newcomer.offer.name}`);
        this.draining ??= others[0];
        if (!this.draining) throw refusal;
        await this.change.promise;
      }
    } finally {
      if (!this.draining?.departure) this.draining?.admit();
      this.draining = undefined;
    }
  }

  private isNeeded(model: ServedModel): boolean {
    return !this.stopping.signal.aborted && (model.wanted || (model.offer.pinned && !this.started));
  }

  private report(model: ServedModel, error: unknown): void {
    if (!this.stopping.signal.aborted) log.error(`cannot load ${model.offer.name}: ${messageOf(error)}`);
  }

  private announceChange(): void {
    this.change.resolve();
    this.change = Promise.withResolvers();
  }
}

/** Whether a model has to leave before another is loaded, whatever the memory. An earlier version of it may hold its port. */
function displaces({ name, group, outside }: Offer, other: Offer): boolean {
  if (name === other.name) return outside === true;
  if (!group || !other.group) return false;
  return group.name === other.group.name ? group.swap : group.exclusive && !other.group.persistent;
}
