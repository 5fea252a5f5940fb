import type { AheadWork, Generation } from "../../common/inference/generation.ts";
import { messageOf, RequestError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";

interface Host {
  /** Whether no client waits for the worker. */
  isIdle(): boolean;
  /** Resolves once the worker has computed the prompt. What it has computed when `signal` aborts stays cached. */
  compute(generation: Generation, signal: AbortSignal): Promise<void>;
}

interface Entry {
  work: AheadWork;
  generation?: Promise<Generation | undefined>;
}

/** The prompts that one worker is to compute before anyone asks for them. They run one at a time, the newest first. */
export class AheadQueue {
  private entries: Entry[] = [];
  private current?: { entry: Entry; interruption: AbortController };
  private timer?: Timer;

  constructor(private readonly host: Host) {}

  get size(): number {
    return this.entries.length;
  }

  /** The work is dropped when `signal` aborts. */
  add(work: AheadWork, signal: AbortSignal): void {
    if (signal.aborted) return;
    const entry = { work };
    this.entries.push(entry);
    signal.addEventListener("abort", () => this.remove(entry), { once: true });
    this.resume();
  }

  /** Interrupts the work. The worker hears of that before it hears of any request that is submitted after this call. */
  giveWay(): void {
    clearTimeout(this.timer);
    const { current } = this;
    this.current = undefined;
    current?.interruption.abort();
  }

  /** Call this whenever the worker may have become idle. */
  resume(): void {
    clearTimeout(this.timer);
    const entry = this.entries.at(-1);
    if (!entry || this.current || !this.host.isIdle()) return;
    this.timer = setTimeout(() => this.host.isIdle() && void this.run(entry), entry.work.pauseMs()).unref();
  }

  clear(): void {
    this.entries = [];
    this.giveWay();
  }

  private async run(entry: Entry): Promise<void> {
    const interruption = new AbortController();
    const { signal } = interruption;
    this.current = { entry, interruption };
    try {
      entry.generation ??= entry.work.plan();
      const generation = await entry.generation;
      if (generation && !signal.aborted) await this.host.compute(generation, signal);
    } catch (error) {
      // If the prompt is too long or the template refuses it, the client is told when it really sends it.
      if (!signal.aborted && !(error instanceof RequestError)) log.warn(`work ahead failed: ${messageOf(error)}`);
    }
    if (!signal.aborted) this.remove(entry);
  }

  private remove(entry: Entry): void {
    this.entries = this.entries.filter((each) => each !== entry);
    if (this.current?.entry === entry) this.giveWay();
    this.resume();
  }
}
