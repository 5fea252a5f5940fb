import type { Counter, Gauge } from "prom-client";
import type { Service } from "../../serving/service.ts";
import type { Activity, RecentRequest } from "../../web/activity.ts";
import { get } from "../http/endpoint.ts";
import type { RequestList } from "../replies/request-log.ts";

type Load = Omit<Activity, "time" | "started" | "health" | "counts_usage" | "models" | "warm_progress">;

/** It takes no lease, so watching neither loads a model nor keeps one loaded. */
export const activity = get(
  ["/activity"],
  "The load now, and the latest requests",
  async ({ service, requests, caller, namedKeys }): Promise<Activity> => ({
    time: Date.now(),
    started: performance.timeOrigin,
    health: service.health(),
    counts_usage: namedKeys.length > 0,
    models: service.list().map(({ name, state, unloading }) => ({ id: name, state, unloading })),
    warm_progress: await read(service.metrics.warmProgress),
    ...(caller?.admin ? await wholeLoad(service, requests.all) : ownLoad(requests.own.of(caller))),
  }),
);

async function wholeLoad(service: Service, { recent }: RequestList): Promise<Load> {
  const { metrics } = service;
  return {
    running: await read(metrics.running),
    queued: (await read(metrics.queued)) + service.list().reduce((sum, { waiting = 0 }) => sum + waiting, 0),
    kv_cells: await read(metrics.totalCells),
    kv_cells_used: await read(metrics.usedCells),
    generated_tokens: await read(metrics.generatedTokens),
    prompt_tokens: await read(metrics.promptTokens),
    cached_tokens: await read(metrics.cachedTokens),
    requests: recent,
  };
}

/**
 * The load as a key that is no administrator's sees it. The cells in use are left out, since they would reveal the
 * lengths of other keys' prompts.
 */
function ownLoad({ recent, totals }: RequestList): Load {
  const count = (wanted: RecentRequest["state"]) => recent.filter(({ state }) => state === wanted).length;
  const cells = { kv_cells: 0, kv_cells_used: 0 };
  return { running: count("generating"), queued: count("waiting"), ...cells, ...totals, requests: recent };
}

async function read(series: Counter | Gauge): Promise<number> {
  return (await series.get()).values[0]?.value ?? 0;
}
