import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { EraseScope } from "../../common/inference/inference.ts";
import type { Executor } from "../loop/executor.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import type { Copier } from "./block-copier.ts";
import type { PromptStore } from "./store.ts";

/** The time that saving takes, as a share of the steps' own: for a slot that is due, and for one that is awaited. */
const SHARES = { due: 0.05, awaited: 0.5 };

/** With no request running, a waiting one gets this much saving before new requests are let in. */
const ALONE_MS = 50;

/** Decides when to save cached prompts that are still in the pool. A step itself saves the cells that it evicts. */
export class Archiver {
  /** Below zero while an earlier block is being paid for. */
  private creditMs = 0;

  constructor(
    private readonly scheduler: Pick<Scheduler, "saving" | "saveNext" | "load">,
    private readonly executor: Pick<Executor, "apply">,
    private readonly store: Pick<PromptStore, "congested" | "opening" | "outlivesProcess" | "settled" | "erase">,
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

  /** Saves for a share of the time that a step took, if a slot has to be freed. Otherwise steps lose nothing. */
  afterStep(milliseconds: number): void {
    const { scheduler, store } = this;
    const { saving } = scheduler;
    if (!saving) return;
    const alone = scheduler.load.running === 0;
    this.creditMs = alone ? ALONE_MS : Math.min(this.creditMs, 0) + SHARES[saving] * milliseconds;
    // A disk that has yet to open would keep a request waiting for minutes.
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

  /** Takes no longer than the time. A disk that is slow, or has yet to open, writes what it was given afterwards. */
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
  saveNext(which: "due" | "any" = "any"): boolean {
    const operations = this.scheduler.saveNext(which);
    if (operations) this.executor.apply(operations);
    else this.copier.release?.();
    return operations !== undefined;
  }
}
