import { errorOf } from "../../common/ipc/calls.ts";
import type { StepReport } from "../../common/protocol/worker.ts";
import { RequestError } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import type { ActiveRequest } from "./active-request.ts";
import { Blame } from "./blame.ts";
import type { Ending, WorkerEvent, WorkerProcess } from "./process.ts";
import type { SlotLimit } from "./slot-limit.ts";

/** How many prompts that ended workers are remembered, since clients send a failed request again. */
const POISONS_KEPT = 32;

/** The generations in flight, and which of them the present worker has been given. */
export class RequestTable {
  private readonly requests = new Map<number, ActiveRequest>();
  private readonly submitted = new Set<number>();
  /** The requests that the worker last reported as running. */
  private running: readonly number[] = [];
  /** The requests whose prompts the present worker has computed. */
  private readonly decoding = new Set<number>();
  private readonly blame = new Blame();
  /** The requests that met a NaN. It may have come from a cached prompt, so they no longer use the cache. */
  private readonly distrustCache = new WeakSet<ActiveRequest>();
  private poisons: string[] = [];
  private worker?: Pick<WorkerProcess, "send">;
  private limit?: SlotLimit;

  get size(): number {
    return this.requests.size;
  }

  /** The tokens of the running requests that have yet to get a token from this worker. Some may have been cached. */
  get promptTokens(): number {
    const prompting = this.inWorker().filter(({ id }) => !this.decoding.has(id));
    return prompting.reduce((sum, each) => sum + each.generation.prompt.tokens.length + each.generated.length, 0);
  }

  has(id: number): boolean {
    return this.requests.has(id);
  }

  add(request: ActiveRequest): void {
    this.requests.set(request.id, request);
    this.submit(request);
  }

  remove(id: number): void {
    this.requests.delete(id);
    this.decoding.delete(id);
    if (this.submitted.delete(id)) this.worker?.send({ type: "cancel", id });
    if (this.blame.forget(id)) this.submitHeld();
  }

  /** Has a new worker take up every generation where it stands. */
  attach(worker: Pick<WorkerProcess, "send">, limit?: SlotLimit): void {
    this.worker = worker;
    this.limit = limit;
    this.submitHeld();
  }

  /** Takes every generation back from a worker that is sound. Tokens that are on their way still arrive. */
  withdraw(): void {
    for (const id of this.submitted) this.worker?.send({ type: "cancel", id });
    this.submitted.clear();
    this.worker = undefined;
  }

  /** Notes that the worker has ended. Fails the request that is proven to cause that, and returns whether one does. */
  detach({ cause, culprits = [] }: Ending, blameless = false): boolean {
    // Every running request is suspected, since a NaN spreads through the pool and shows in whichever samples first.
    const running = this.inWorker();
    this.running = [];
    this.worker = undefined;
    this.submitted.clear();
    if (blameless) return false;
    for (const request of running) if (culprits.includes(request.id)) this.distrustCache.add(request);

    const convicted = this.blame.strike(running.map(({ id }) => id));
    const guilty = running.find(({ id }) => id === convicted);
    if (guilty) {
      this.poisons = [...this.poisons, promptKey(guilty)].slice(-POISONS_KEPT);
      guilty.finish(new RequestError("internal", `this request ended the worker twice: ${cause}`));
    }
    return running.some((request) => this.poisons.includes(promptKey(request)));
  }

  failAll(error: RequestError): void {
    for (const request of [...this.requests.values()]) request.finish(error);
  }

  receive(event: WorkerEvent): void {
    if (event.type === "refused") this.requests.get(event.id)?.finish(errorOf(event.fault));
    else if (event.type === "running") this.noteRunning(event.ids);
    else if (event.type === "step") this.deliver(event);
  }

  private noteRunning(ids: readonly number[]): void {
    this.running = ids;
    // A request that was preempted may have to compute its prompt again.
    for (const id of this.decoding) if (!ids.includes(id)) this.decoding.delete(id);
  }

  private inWorker(): ActiveRequest[] {
    const announced = this.running.filter((id) => this.submitted.has(id));
    // If none was running, the worker may have crashed while it admitted one, so all that it had are suspected.
    return (announced.length > 0 ? announced : [...this.submitted]).flatMap((id) => this.requests.get(id) ?? []);
  }

  private deliver({ admitted, outputs, prompts = [], milliseconds }: StepReport): void {
    const now = performance.now();
    for (const id of admitted) this.requests.get(id)?.start(now - milliseconds);
    for (const prompt of prompts) this.requests.get(prompt.id)?.advancePrompt(prompt, now);
    for (const output of outputs) {
      const request = this.requests.get(output.id);
      const cutShort = request && this.limit?.cutsShort(request, output);
      if (request) this.decoding.add(output.id);
      if (output.finished) this.submitted.delete(output.id);
      request?.receive(cutShort ? { ...output, finished: false } : output, now);
      if (this.blame.credit(output.id, output.tokens.length) || cutShort) this.submitHeld();
    }
  }

  private submitHeld(): void {
    for (const request of this.requests.values()) if (!this.submitted.has(request.id)) this.submit(request);
  }

  /** While there is a suspect, nothing else starts. */
  private submit(request: ActiveRequest): void {
    const { id, generated } = request;
    if (!this.worker || id !== (this.blame.suspect ?? id)) return;
    const fitted = this.limit ? this.limit.fit(request) : request.generation;
    if (!fitted) return void this.limit?.onOutgrown();
    const generation = this.distrustCache.has(request) ? { ...fitted, cachePrompt: false } : fitted;
    this.submitted.add(id);
    this.decoding.delete(id);
    this.worker.send({ type: "submit", id, generation, generated });
  }
}

function promptKey({ generation }: ActiveRequest): string {
  return contentKey(generation.prompt.tokens.join());
}
