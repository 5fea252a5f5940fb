import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { attempt } from "../../common/support/attempt.ts";
import { UserError } from "../../common/support/errors.ts";
import { log, watchLog } from "../../common/support/log.ts";
import { cachePath } from "../../common/support/paths.ts";
import { selfCommand } from "../../common/support/self.ts";
import type { ModelSource } from "../../models/resolve.ts";
import { abilitiesOf } from "../../models/summary.ts";
import { newKey } from "../../server/keys/named-keys.ts";
import { freePort, OutsideProcess } from "../../server/outside/process.ts";
import { OUTSIDE_DEFAULTS } from "../../server/outside/spec.ts";
import { downloadedModels } from "../../server/serving/downloaded.ts";
import type { ListedModel } from "../../server/web/listed-model.ts";
import { fetchModel, onlySource } from "../flags/chosen-model.ts";
import type { Flags } from "../flags/flag.ts";
import { MEMORY } from "../flags/model-flags.ts";
import { flagsForModel } from "../flags/model-operand.ts";
import type { Address } from "../running-server.ts";
import { summaryOf } from "../serve/summary.ts";

/** The downloaded models that can be served, as a server would list them. */
export async function downloadedListing(flags: Flags): Promise<ListedModel[]> {
  const entries = await downloadedModels();
  const described = entries.flatMap(({ name, source, aliases, about }) =>
    "outside" in source || about?.unavailable ? [] : describe(name, source, flags, aliases),
  );
  return (await Promise.all(described)).filter(({ capabilities }) => capabilities);
}

/** What a server would say of a model. Of one that is not on disk, only the name is known. */
export async function describeOnDisk(id: string, flags: Flags): Promise<ListedModel> {
  return describe(id, onlySource(await flagsForModel(id)), flags);
}

async function describe(id: string, source: ModelSource, flags: Flags, aliases: string[] = []): Promise<ListedModel> {
  const summary = await summaryOf(source, flags).catch(() => undefined);
  const known = summary && {
    context_length: summary.contextSize,
    capabilities: abilitiesOf(summary),
    meta: { size: summary.bytes },
  };
  return { id, aliases, status: { value: "unloaded" }, ...known };
}

/** Serves one model to one agent, with a key that only that agent gets. The server ends with this process, however that ends. */
export async function startOwnServer(model: string, flags: Flags): Promise<Address & AsyncDisposable> {
  // The download happens here, where its progress shows.
  await fetchModel(onlySource(await flagsForModel(model)), flags);
  const logFile = keepLog();
  const [port, { key }] = [freePort(new Set()), newKey()];
  const context = flags.get(MEMORY.contextSize);
  const launch = {
    // Without `--share-cache`, the prompts that are saved on disk would be lost to the next launch, which has another key.
    command: selfCommand("serve", model, "--host", "127.0.0.1", "--port", `${port}`, "--share-cache"),
    environment: { ENGINE_API_KEY: key, ENGINE_NAMED_KEYS: "off" },
    stopSeconds: OUTSIDE_DEFAULTS.stopSeconds,
  };
  if (context !== undefined) launch.command.push("--ctx-size", `${context}`);
  log.info(`Loading ${model}. The server's log is ${logFile}`);
  const server = new OutsideProcess(model, launch, port, {});
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    if (server.cause)
      throw new UserError(server.lastLine.replace(/^error: /, "") || `the server ended: ${server.cause}`);
    await Bun.sleep(100);
  }
  return { url, key, [Symbol.asyncDispose]: () => server.stop() };
}

/** The agent has the terminal, so the server's output goes to a file. */
function keepLog(): string {
  const path = cachePath("launch.log");
  mkdirSync(cachePath(), { recursive: true });
  writeFileSync(path, "", { mode: 0o600 });
  watchLog(new AbortController().signal, ({ model, text }) => model && attempt(() => appendFileSync(path, text)));
  return path;
}
