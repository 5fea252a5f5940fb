import type { Counter, Gauge } from "prom-client";
import type { Activity } from "../../web/activity.ts";
import { get } from "../http/endpoint.ts";

/** It takes no lease, so watching neither loads a model nor keeps one loaded. */
export const activity = get(
  ["/activity"],
  "The load now, and the latest requests",
  async ({ service, requests }): Promise<Activity> => {
    const { metrics } = service;
    return {
      time: Date.now(),
      health: service.health(),
      models: service.list().map(({ name, state }) => ({ id: name, state })),
      running: await read(metrics.running),
      queued: (await read(metrics.queued)) + service.list().reduce((sum, { waiting = 0 }) => sum + waiting, 0),
      kv_cells: await read(metrics.totalCells),
      kv_cells_used: await read(metrics.usedCells),
      warm_progress: await read(metrics.warmProgress),
      generated_tokens: await read(metrics.generatedTokens),
      prompt_tokens: await read(metrics.promptTokens),
      cached_tokens: await read(metrics.cachedTokens),
      requests: requests.recent,
    };
  },
);

async function read(series: Counter | Gauge): Promise<number> {
  return (await series.get()).values[0]?.value ?? 0;
}
