import { rm } from "node:fs/promises";
import type { CommandModule } from "yargs";
import { log } from "../common/support/log.ts";
import { formatBytes } from "../common/support/units.ts";
import { aboutOf, promptCachePath, storedFiles } from "../worker/cache/folder.ts";

interface Options {
  action: "list" | "clear";
  json: boolean;
}

export const cache: CommandModule<object, Options> = {
  command: "cache [action]",
  describe: "List or clear the prompts saved on disk",
  builder: (yargs) =>
    yargs
      .positional("action", { choices: ["list", "clear"] as const, default: "list" as const })
      .option("json", { type: "boolean", default: false, describe: "Print JSON" }),
  async handler({ action, json }) {
    const entries = await cacheEntries();
    const bytes = entries.reduce((sum, entry) => sum + entry.bytes, 0);
    if (action === "clear") await rm(promptCachePath(), { recursive: true, force: true });
    if (json) return console.log(JSON.stringify({ path: promptCachePath(), bytes, entries }, null, 2));
    if (action === "clear") return log.info(`cleared ${formatBytes(bytes)} of saved prompts`);
    for (const entry of entries) {
      console.log(
        `${formatBytes(entry.bytes).padStart(9)}  ${entry.usedAt.slice(0, 10)}  ${entry.device}  ${entry.model}`,
      );
    }
    log.info(`${formatBytes(bytes)} of saved prompts in ${promptCachePath()}`);
  },
};

/** One for each model, runtime and settings. */
async function cacheEntries() {
  const namespaces = Map.groupBy(await storedFiles(promptCachePath()), ({ namespace }) => namespace);
  const entries = [...namespaces].map(async ([namespace, files]) => {
    const about = await aboutOf(promptCachePath(), namespace);
    return {
      model: String(about?.model ?? "unknown"),
      device: String(about?.device ?? "unknown"),
      blocks: files.length,
      bytes: files.reduce((sum, file) => sum + file.bytes, 0),
      usedAt: new Date(files.reduce((latest, file) => Math.max(latest, file.usedAt), 0)).toISOString(),
    };
  });
  return Promise.all(entries);
}
