import { Metrics } from "../../inference/metrics.ts";
import { ModelPool } from "../../serving/pool.ts";
import { watchPaths } from "../../serving/watch.ts";
import { messageOf } from "../../support/errors.ts";
import { log } from "../../support/log.ts";
import { STOP_SIGNALS } from "../../system/signals.ts";
import type { Flags } from "../flags/flag.ts";
import { warnOfIgnored } from "../flags/foreign.ts";
import { apiSettings, MANY } from "../flags/server-flags.ts";
import { catalogPaths, readsSwapConfig, servesDownloads, servesMany } from "./catalog.ts";
import { offersOf } from "./offers.ts";

/** Launchers send SIGKILL 5 s after SIGTERM. */
const STOP_DEADLINE_MS = 3600;

/** Serves until a signal comes. */
export async function runServer(flags: Flags): Promise<never> {
  const signalled = nextSignal();
  const stopping = new AbortController();
  const api = apiSettings(flags, readsSwapConfig(flags));
  const metrics = new Metrics();
  warnOfIgnored(flags);
  const { offers, apiKeys } = await offersOf(flags, metrics);
  const pool = new ModelPool(
    offers,
    metrics,
    flags.get(MANY.maxLoaded) || undefined,
    servesDownloads(flags) ? download : undefined,
  );

  const { listen } = await import("../../api/server.ts");
  const server = await listen(pool, { ...api, apiKeys: [...api.apiKeys, ...apiKeys] });
  async function reload(): Promise<void> {
    try {
      const next = await offersOf(flags, metrics);
      pool.update(next.offers);
      server.setKeys([...api.apiKeys, ...next.apiKeys]);
      log.info(`the models have been read again: there are ${next.offers.length}`);
    } catch (error) {
      log.error(`the models stay as they were: ${messageOf(error)}`);
    }
  }
  async function download(repository: string, onProgress: (done: number, total: number) => void): Promise<void> {
    const { resolveModel } = await import("../../models/resolve.ts");
    await resolveModel({ repository }, { refresh: true, onProgress });
    await reload();
  }
  if (servesMany(flags) && flags.get(MANY.watch) !== false) {
    const paths = servesDownloads(flags)
      ? (await import("../../serving/downloaded.ts")).downloadFolders()
      : catalogPaths(flags);
    void watchPaths(paths, stopping.signal, reload);
  }
  try {
    await Promise.race([signalled, announce(pool, server.url, servesMany(flags)).then(() => signalled)]);
    log.info("stopping");
  } finally {
    stopping.abort();
    await Promise.race([Promise.all([server.stop(), pool.stop()]), Bun.sleep(STOP_DEADLINE_MS)]);
  }
  process.exit(0);
}

async function announce(pool: ModelPool, url: string, many: boolean): Promise<void> {
  const failures = await pool.start();
  if (failures.length > 0 && !many) throw failures[0];
  for (const failure of failures) log.error(`cannot load a pinned model: ${messageOf(failure)}`);
  while (pool.health().status === "warming") await Bun.sleep(50);
  if (pool.health().status === "stopping") return;
  const names = pool.list().map(({ name }) => name);
  log.info(`serving ${names.length === 1 ? names[0] : `${names.length} models`} on ${url}`);
  if (names.length === 0) log.info("engine pull OWNER/NAME downloads a model, which is then offered at once");
}

function nextSignal(): Promise<undefined> {
  return new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) process.on(signal, () => resolve(undefined));
  });
}
