import type { FromWorker, StepReport } from "../../common/protocol/worker.ts";

/** Reports are held back for at most this much computing time, which is less than a screen takes to refresh. */
const HOLD_MS = 8;

/**
 * A worker's messages to the front, in order. Each parcel wakes the front and then a client, which costs a fast device
 * a good part of a step, so the reports of quick steps are sent in one parcel.
 */
export class Outbox {
  private readonly held: FromWorker[] = [];
  private heldMs = 0;

  constructor(private readonly transmit: (parcel: FromWorker[]) => void) {}

  get holding(): boolean {
    return this.held.length > 0;
  }

  send(message: FromWorker): void {
    this.held.push(message);
    this.release();
  }

  /**
   * Keeps a report back if it ends no request and there is time for another step like it. The caller must run that
   * step or `release`.
   */
  sendSoon(report: StepReport): void {
    this.held.push(report);
    this.heldMs += report.milliseconds;
    const ends = report.outputs.some(({ finished }) => finished);
    if (ends || this.heldMs + report.milliseconds > HOLD_MS) this.release();
  }

  release(): void {
    if (this.holding) this.transmit(this.held.splice(0));
    this.heldMs = 0;
  }
}
