import type { WarmProgress } from "../../common/inference/shapes.ts";
import type { Manifest } from "./manifest.ts";

/** Something to compile. A call runs one step, and returns whether that was the last that it needs. */
export interface WarmTask {
  id: string;
  advance(): boolean;
}

/**
 * A new process must load even cached kernels, which takes some milliseconds each. So warm shapes are run again, for at
 * most this long. That covers them all on a fast device, which is where a request would notice the delay.
 */
const REPLAY_MS = 4000;

/** Works through a set of shapes a step at a time, so that a request can come between any two. */
export class Warmer {
  readonly progress: WarmProgress;
  private readonly cold: WarmTask[];
  private readonly replays: WarmTask[];
  private replayedMs = 0;

  constructor(
    tasks: WarmTask[],
    private readonly manifest: Manifest,
  ) {
    this.cold = tasks.filter(({ id }) => !manifest.warm.has(id));
    this.replays = tasks.filter(({ id }) => manifest.warm.has(id));
    this.progress = { shapes: tasks.length, skipped: this.replays.length, compiled: 0 };
  }

  get pending(): boolean {
    return this.cold.length > 0 || this.replaying;
  }

  step(): void {
    const [task] = this.cold;
    if (!task) this.replay();
    else if (task.advance()) {
      this.cold.shift();
      this.manifest.add("warm", task.id);
      this.progress.compiled++;
    }
  }

  private get replaying(): boolean {
    return this.replays.length > 0 && this.replayedMs < REPLAY_MS;
  }

  private replay(): void {
    const began = performance.now();
    if (this.replays[0]?.advance()) this.replays.shift();
    this.replayedMs += performance.now() - began;
  }
}
