import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { EraseScope } from "../../common/inference/inference.ts";
import type { Executor } from "../loop/executor.ts";
import type { StepObserver, StepRecord } from "../loop/step-record.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import type { SaveChoice } from "../scheduler/types.ts";
import type { Copier } from "./block-copier.ts";
import type { PromptStore } from "./store.ts";

/**
 * The time given to saving, as a fraction of the steps' time: when a slot will be wanted, and when a request waits for
 * it.
 */
const TIME_FRACTIONS = { due: 0.05, awaited: 0.5 };

/** While no request is running, saving goes on for this long at a time, and then pauses to let new requests in. */
const ALONE_MS = 50;

/** Decides when to save cached prompts that are still in the pool. A step itself saves the cells that it evicts. */
export class Archiver implements StepObserver {
  /** The time that saving may still take. After a save overruns, it is negative until later steps make up for it. */
  private creditMs = 0;

  constructor(
    private readonly scheduler: Pick<Scheduler, "saving" | "saveNext" | "load">,
    private readonly executor: Pick<Executor, "apply">,
    private readonly store: Pick<
      PromptStore,
      "congested" | "opening" | "outlivesProcess" | "settled" | "catchUp" | "erase"
    >,
    private readonly copier: Pick<Copier, "movesWholeSlots" | "release">,
  ) {}

  /** Whether one save can keep a new request waiting for a second or more. */
  get savesAreSlow(): boolean {
    return this.copier.movesWholeSlots;
  }

  /** Whether the disk is too far behind to be given more. */
  get congested(): boolean {
    return this.store.congested;
  }

  /**
   * If a slot has to be freed, saves blocks for a fraction of the step's time. Otherwise nothing is saved between
   * steps.
   */
  afterStep({ milliseconds }: Pick<StepRecord, "milliseconds">): void {
    const { scheduler, store } = this;
    const { saving } = scheduler;
    if (!saving) return;
    const alone = scheduler.load.running === 0;
    this.creditMs = alone ? ALONE_MS : Math.min(this.creditMs, 0) + TIME_FRACTIONS[saving] * milliseconds;
    // The disk tier writes nothing until the weights are hashed, which can take minutes. No request waits for that.
    const held = () => store.congested && !(saving === "awaited" && store.opening);
    while (this.creditMs > 0 && !held()) {
      const began = performance.now();
      if (!this.saveNext("due")) return;
      this.creditMs -= performance.now() - began;
    }
  }

  /** Saves all that it can in the time, for the next process to find. */
  async flush(milliseconds: number): Promise<void> {
    await this.saveForDisk(milliseconds);
    await this.store.settled();
  }

  /** Saves blocks for at most so long. A disk that is slow, or has yet to open, finishes writing them afterwards. */
  async saveForDisk(milliseconds: number): Promise<void> {
    const { store } = this;
    const deadline = performance.now() + milliseconds;
    const timeUp = sleep(milliseconds, "late", { ref: false });
    while (store.outlivesProcess && performance.now() < deadline && this.saveNext()) {
      const taken = store.opening && !store.congested ? setImmediate() : store.settled();
      if ((await Promise.race([taken, timeUp])) === "late") return;
    }
  }

  erase(scope: EraseScope): Promise<void> {
    return this.store.erase(scope);
  }

  /** Saves one block, and returns whether there was one. */
  saveNext(which: SaveChoice = "any"): boolean {
    const operations = this.scheduler.saveNext(which);
    if (operations) this.executor.apply(operations);
    else this.copier.release?.();
    return operations !== undefined || (which === "any" && this.store.catchUp());
  }
}
