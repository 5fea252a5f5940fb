import type { Activity } from "../../activity.ts";
import { compact, duration, percent } from "../format.ts";
import { Plot, WINDOW_SECONDS } from "./plot.ts";

/** The figures from one poll. `speed` is the rate since the previous poll, or null if there was none. */
interface Sample {
  time: number;
  speed: number | null;
  running: number;
  queued: number;
  cacheUse: number;
}

const WHOLE_NUMBERS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000];

export class Plots {
  private readonly speed = new Plot({ title: "Tokens a second", format: compact, leastTop: 10, style: "line" });
  private readonly firstToken = new Plot({
    title: "Time to first token",
    format: duration,
    leastTop: 100,
    style: "dots",
  });
  private readonly queue = new Plot({
    title: "Queue",
    hasSecondSeries: true,
    format: compact,
    leastTop: 2,
    style: "steps",
    ticks: WHOLE_NUMBERS,
  });
  private readonly cache = new Plot({ title: "Cache use", format: percent, leastTop: 0.1, style: "line" });
  private samples: Sample[] = [];
  private previous?: Activity;

  constructor(parent: HTMLElement) {
    parent.append(this.speed.root, this.firstToken.root, this.queue.root, this.cache.root);
  }

  update(activity: Activity): void {
    const now = sampleOf(activity, this.previous);
    this.previous = activity;
    const age = ({ time }: { time: number }) => (time - now.time) / 1000;
    this.samples = [...this.samples.filter((sample) => age(sample) < 0 && age(sample) > -WINDOW_SECONDS), now];
    const times = this.samples.map(age);
    const column = (name: keyof Sample) => this.samples.map((sample) => sample[name]);

    this.speed.show(compact(now.speed ?? 0), `${compact(activity.generated_tokens)} in all`, [times, column("speed")]);
    this.queue.show(`${now.running} running`, `${now.queued} waiting`, [times, column("running"), column("queued")]);
    const reused = activity.cached_tokens / (activity.cached_tokens + activity.prompt_tokens || 1);
    // Only an administrator is told how full the cache is.
    const cacheUse = activity.kv_cells ? percent(now.cacheUse) : "–";
    this.cache.show(cacheUse, `${percent(reused)} of input reused`, [times, column("cacheUse")]);

    const waits = activity.requests
      .flatMap(({ time, first_token_ms: wait }) => (wait === undefined ? [] : [{ time: time + wait, wait }]))
      .sort((a, b) => a.time - b.time);
    const latest = waits.at(-1);
    const median = waits.map(({ wait }) => wait).sort((a, b) => a - b)[Math.floor(waits.length / 2)];
    const shown = waits.filter((one) => age(one) > -WINDOW_SECONDS);
    this.firstToken.show(
      latest ? duration(latest.wait) : "–",
      median === undefined ? "" : `median ${duration(median)}`,
      [shown.map(age), shown.map(({ wait }) => wait)],
    );
  }

  /** Drops the samples, because a server that has restarted counts from zero again. */
  interrupt(): void {
    this.previous = undefined;
    this.samples = [];
  }
}

function sampleOf({ time, running, queued, ...now }: Activity, previous?: Activity): Sample {
  const generated = now.generated_tokens - (previous?.generated_tokens ?? 0);
  const comparable = previous && time > previous.time && generated >= 0;
  const speed = comparable ? (1000 * generated) / (time - previous.time) : null;
  return { time, speed, running, queued, cacheUse: now.kv_cells_used / (now.kv_cells || 1) };
}
