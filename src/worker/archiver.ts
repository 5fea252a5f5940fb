import type { PromptStore } from "../cache/store.ts";
import type { CachedPrompt } from "../scheduler/pool.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import type { Block } from "../scheduler/types.ts";
import type { Executor } from "./executor.ts";
import type { PromptSpeed } from "./prompt-speed.ts";

/** A shorter prompt is recomputed before anyone notices. */
const LEAST_TOKENS = 512;

/** About how fast state moves between a file and a device. */
const COPY_BYTES_PER_MS = 1e6;

/** A snapshot holds a whole conversation, so a new one is written only once that has grown by this factor. */
const SNAPSHOT_GROWTH = 1.25;

/** While requests run, saving starts when the pool is this full, and takes this share of the time. */
const PRESSURE = { fullness: 0.75, share: 0.05, leastCreditMs: 20, mostCreditMs: 200 };

/** Copies cached prompts from the pool to the store, a block at a time, where restoring would beat recomputing. */
export class Archiver {
  private creditMs = 0;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly executor: Executor,
    private readonly store: PromptStore,
    private readonly speed: PromptSpeed,
    private readonly poolCells: number,
  ) {}

  recordStep(milliseconds: number): void {
    this.creditMs = Math.min(this.creditMs + PRESSURE.share * milliseconds, PRESSURE.mostCreditMs);
  }

  /** Whether the disk is too far behind to be given more. */
  get congested(): boolean {
    return this.store.congested;
  }

  /** For a server that is never idle. A snapshot would stall its streams, so only short blocks are saved this way. */
  saveUnderPressure(): void {
    if (this.creditMs < PRESSURE.leastCreditMs || this.store.snapshots || this.store.congested) return;
    if (this.scheduler.load.usedCells < PRESSURE.fullness * this.poolCells) return;
    const began = performance.now();
    this.creditMs = this.saveNext() ? this.creditMs - (performance.now() - began) : 0;
  }

  /** Saves all that it can in the time, for the next process to find. */
  async flush(milliseconds: number): Promise<void> {
    const deadline = performance.now() + milliseconds;
    while (this.store.outlivesProcess && performance.now() < deadline && this.saveNext(true)) {
      await this.store.settled();
    }
    await this.store.settled();
  }

  erase(): Promise<void> {
    return this.store.erase();
  }

  /** Saves one block, and returns whether there was one. `final` says that the process is about to end. */
  saveNext(final = false): boolean {
    const { operations, prompts } = this.scheduler.cachedPrompts();
    this.executor.apply(operations);
    // Older prompts beyond the store's size would only push newer ones out.
    let room = 0.9 * this.store.capacity;
    const counted = new Set<string>();
    for (const prompt of prompts.filter(({ tokens }) => tokens.length >= LEAST_TOKENS)) {
      const bytesPerCell = this.executor.sizeOf(prompt) / prompt.tokens.length;
      if (bytesPerCell / COPY_BYTES_PER_MS > this.speed.msPerToken) continue;
      for (const block of this.blocksOf(prompt, final).filter(({ key }) => !counted.has(key))) {
        counted.add(block.key);
        room -= bytesPerCell * (block.end - block.start);
        if (room < 0) return false;
        if (!this.store.has(block)) return this.store.write(block, this.executor.extract(prompt, block));
      }
    }
    return false;
  }

  private blocksOf(prompt: CachedPrompt, final: boolean): Block[] {
    if (!this.store.snapshots) return this.store.divide(prompt, prompt.tokens.length);
    const length = prompt.checkpoint?.length ?? 0;
    const [stored] = this.store.blocksOf(prompt, 0, length);
    if (stored && length < (final ? 1 : SNAPSHOT_GROWTH) * stored.end) return [stored];
    return length >= LEAST_TOKENS ? this.store.divide(prompt, length) : [];
  }
}
