import { Metrics } from "../../common/inference/metrics.ts";
import { messageOf } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { stopSignals } from "../../common/system/signals.ts";
import { hasKeys } from "../../server/api/settings.ts";
import { ModelPool } from "../../server/serving/pool.ts";
import { watchPaths } from "../../server/serving/watch.ts";
import type { Flags } from "../flags/flag.ts";
import { warnOfIgnored } from "../flags/foreign.ts";
import { apiSettings, MANY } from "../flags/server-flags.ts";
import { catalogPaths, readsSwapConfig, servesDownloads, servesMany } from "./catalog.ts";
import { KeySources, keyPaths } from "./key-sources.ts";
import { offersOf } from "./offers.ts";

/** Launchers send SIGKILL 5 s after SIGTERM. */
const STOP_DEADLINE_MS = 3600;

/** Serves until a signal comes. */
export async function runServer(flags: Flags): Promise<never> {
  const { promise: signalled, resolve: onSignal } = Promise.withResolvers();
  for (const signal of stopSignals()) process.on(signal, onSignal);
  const stopping = new AbortController();
  const watchedCatalog = await watchPaths(await followedPaths(flags));
  const watchedKeys = await watchPaths(keyPaths(flags));
  const keySources = new KeySources(flags);
  const metrics = new Metrics();
  warnOfIgnored(flags);
  const { offers, keys, redirects } = await offersOf(flags, metrics);
  keySources.setConfigured(keys);
  const api = apiSettings(flags, keySources.all, readsSwapConfig(flags));
  const maxLoaded = flags.get(MANY.maxLoaded) || undefined;
  const [folder] = flags.all(MANY.folder);
  const downloads = servesDownloads(flags) || folder !== undefined;
  const pool = new ModelPool(offers, metrics, maxLoaded, downloads ? download : undefined, servesDownloads(flags));
  pool.redirects.update(redirects);

  const { listen } = await import("../../server/api/server.ts");
  const server = await listen(pool, api);
  async function reload(): Promise<void> {
    try {
      const next = await offersOf(flags, metrics);
      keySources.setConfigured(next.keys);
      server.setKeys(keySources.all);
      pool.update(next.offers);
      pool.redirects.update(next.redirects);
      log.info(`the models have been read again: there are ${next.offers.length}`);
    } catch (error) {
      log.error(`the models stay as they were, and so do the keys: ${messageOf(error)}`);
    }
  }
  function reloadKeys(): void {
    for (const path of keySources.files) {
      try {
        keySources.readAgain(path);
        server.setKeys(keySources.all);
        log.info(`${path} has been read again`);
        if (!hasKeys(keySources.all)) log.warn("no API key is left, so every request is refused until one is added");
      } catch (error) {
        log.error(`the keys of ${path} stay as they were: ${messageOf(error)}`);
      }
    }
  }
  async function download(repository: string, onProgress: (done: number, total: number) => void): Promise<void> {
    const { resolveModel } = await import("../../models/resolve.ts");
    const model = await resolveModel({ repository }, { refresh: true, onProgress });
    if (folder) await (await import("../../server/serving/models-folder.ts")).linkInto(folder, model);
    await reload();
  }
  void watchedCatalog.follow(stopping.signal, reload);
  void watchedKeys.follow(stopping.signal, reloadKeys);
  try {
    await Promise.race([signalled, announce(pool, server.url, servesMany(flags)).then(() => signalled)]);
    log.info("stopping");
  } finally {
    stopping.abort();
    await Promise.race([Promise.all([server.stop(), pool.stop()]), Bun.sleep(STOP_DEADLINE_MS)]);
  }
  process.exit(0);
}

async function followedPaths(flags: Flags): Promise<string[]> {
  if (flags.get(MANY.watch) === false) return [];
  if (!servesDownloads(flags)) return catalogPaths(flags);
  return (await import("../../server/serving/downloaded.ts")).downloadFolders();
}

async function announce(pool: ModelPool, url: string, many: boolean): Promise<void> {
  const failures = await pool.start();
  if (failures.length > 0 && !many) throw failures[0];
  for (const failure of failures) log.error(`cannot load a pinned model: ${messageOf(failure)}`);
  while (pool.health().status === "warming") await Bun.sleep(50);
  if (pool.health().status === "stopping") return;
  const names = pool.list().map(({ name }) => name);
  log.info(`serving ${names.length === 1 ? names[0] : `${names.length} models`} on ${url}`);
  if (names.length === 0) log.info(`there is no model yet: choose one on the page at ${url}, or see engine models`);
}
