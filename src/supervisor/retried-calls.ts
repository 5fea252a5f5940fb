import { WorkerLost } from "../ipc/calls.ts";
import { RequestError } from "../support/errors.ts";

/**
 * Calls that outlive the worker they were put to. Those that a fault caught go again one at a time and ahead of all
 * other work, which tells the one that caused it from the bystanders.
 */
export class RetriedCalls<Worker extends { ended: Promise<unknown> }> {
  private retries?: Promise<void>;

  /** `worker` waits while one is being replaced, and throws if there will be none. */
  constructor(private readonly worker: () => Promise<Worker>) {}

  get retrying(): boolean {
    return this.retries !== undefined;
  }

  async ask<T>(call: (worker: Worker) => Promise<T>): Promise<T> {
    let worker: Worker;
    do {
      await this.retries;
      worker = await this.worker();
    } while (this.retries);
    return call(worker).catch((error) => {
      if (error instanceof WorkerLost) return this.retry(call, worker);
      throw error;
    });
  }

  /** Waits until every caught call has been answered or has failed. */
  async settled(): Promise<void> {
    while (this.retries) await this.retries;
  }

  private retry<T>(call: (worker: Worker) => Promise<T>, lost: Worker): Promise<T> {
    const turn = Promise.all([this.retries, lost.ended]).then(() => this.askAlone(call));
    const leave = () => {
      if (this.retries === done) this.retries = undefined;
    };
    const done = turn.then(leave, leave);
    this.retries = done;
    return turn;
  }

  private async askAlone<T>(call: (worker: Worker) => Promise<T>): Promise<T> {
    const worker = await this.worker();
    try {
      return await call(worker);
    } catch (error) {
      if (!(error instanceof WorkerLost)) throw error;
      await worker.ended;
      throw new RequestError("internal", `this request ended the worker twice: ${error.message}`);
    }
  }
}
