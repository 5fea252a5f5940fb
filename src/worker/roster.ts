import type { Metrics } from "../inference/metrics.ts";
import { RequestError } from "../support/errors.ts";
import { Blame } from "./blame.ts";
import { errorOf } from "./calls.ts";
import type { Flight } from "./flight.ts";
import type { Ending, WorkerEvent, WorkerProcess } from "./process.ts";
import type { StepReport } from "./protocol.ts";

/** The generations in flight, and which of them the present worker has been given. */
export class Roster {
  private readonly flights = new Map<number, Flight>();
  /** In the order in which they were submitted. */
  private readonly submitted = new Set<number>();
  private readonly blame = new Blame();
  private worker?: Pick<WorkerProcess, "send">;

  constructor(
    private readonly parallel: number,
    private readonly metrics: Metrics,
  ) {}

  get size(): number {
    return this.flights.size;
  }

  add(flight: Flight): void {
    this.flights.set(flight.id, flight);
    this.submit(flight);
  }

  remove(id: number): void {
    this.flights.delete(id);
    if (this.submitted.delete(id)) this.worker?.send({ type: "cancel", id });
    const heldOthersBack = this.blame.suspects(id);
    this.blame.forget(id);
    if (heldOthersBack) this.submitHeld();
  }

  /** Has a new worker take up every generation where it stands. */
  attach(worker: Pick<WorkerProcess, "send">): void {
    this.worker = worker;
    this.submitHeld();
  }

  /** Notes the end of the worker, and returns whether one request was found to be the cause. That one fails. */
  detach({ cause, culprits }: Ending): boolean {
    // The worker runs requests in order, so only the first few can have been in the step that ended it.
    const guilty = this.blame.strike(culprits ?? [...this.submitted].slice(0, this.parallel));
    this.worker = undefined;
    this.submitted.clear();
    if (guilty === undefined) return false;
    this.flights.get(guilty)?.finish(new RequestError("internal", `this request ended the worker twice: ${cause}`));
    return true;
  }

  failAll(error: RequestError): void {
    for (const flight of [...this.flights.values()]) flight.finish(error);
  }

  receive(event: WorkerEvent): void {
    if (event.type === "refused") this.flights.get(event.id)?.finish(errorOf(event.fault));
    else if (event.type === "step") this.deliver(event);
  }

  private deliver({ admitted, outputs, milliseconds }: StepReport): void {
    const now = performance.now();
    for (const id of admitted) this.flights.get(id)?.start(now - milliseconds);
    let generated = 0;
    for (const output of outputs) {
      generated += output.tokens.length;
      if (output.finished) this.submitted.delete(output.id);
      this.flights.get(output.id)?.receive(output, now);
      if (this.blame.credit(output.id, output.tokens.length)) this.submitHeld();
    }
    this.metrics.generatedTokens.inc(generated);
  }

  private submitHeld(): void {
    for (const flight of this.flights.values()) if (!this.submitted.has(flight.id)) this.submit(flight);
  }

  private submit({ id, generation, generated }: Flight): void {
    const mustWait = this.blame.suspects(id) && [...this.submitted].some((other) => this.blame.suspects(other));
    if (!this.worker || mustWait) return;
    this.submitted.add(id);
    this.worker.send({ type: "submit", id, generation, generated });
  }
}
