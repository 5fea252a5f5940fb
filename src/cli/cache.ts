import { rm } from "node:fs/promises";
import { log } from "../common/support/log.ts";
import { formatBytes } from "../common/support/units.ts";
import { aboutOf, promptCachePath, storedFiles } from "../worker/cache/folder.ts";
import { commandGroup, flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";

const list = flagCommand({
  name: "cache list",
  summary: "List the prompts saved on disk",
  flags: { Options: { JSON_OUTPUT } },
  async run(flags) {
    const saved = await savedPrompts();
    if (flags.get(JSON_OUTPUT)) return printJson(saved);
    for (const { bytes, usedAt, device, model } of saved.entries) {
      console.log(`${formatBytes(bytes).padStart(9)}  ${usedAt.slice(0, 10)}  ${device}  ${model}`);
    }
    log.info(`${formatBytes(saved.bytes)} of saved prompts in ${saved.path}`);
  },
});

const clear = flagCommand({
  name: "cache clear",
  summary: "Delete the prompts saved on disk",
  flags: { Options: { JSON_OUTPUT } },
  async run(flags) {
    const saved = await savedPrompts();
    await rm(saved.path, { recursive: true, force: true });
    if (flags.get(JSON_OUTPUT)) printJson(saved);
    else log.info(`cleared ${formatBytes(saved.bytes)} of saved prompts`);
  },
});

export const cache = commandGroup("cache", "List or clear the prompts saved on disk", [list, clear]);

/** There is one entry for each combination of model, runtime and settings that has saved prompts. */
async function savedPrompts() {
  const path = promptCachePath();
  const namespaces = Map.groupBy(await storedFiles(path), ({ namespace }) => namespace);
  const described = [...namespaces].map(async ([namespace, files]) => {
    const about = await aboutOf(path, namespace);
    return {
      model: String(about?.model ?? "unknown"),
      device: String(about?.device ?? "unknown"),
      blocks: files.length,
      bytes: files.reduce((sum, file) => sum + file.bytes, 0),
      usedAt: new Date(files.reduce((latest, file) => Math.max(latest, file.usedAt), 0)).toISOString(),
    };
  });
  const entries = await Promise.all(described);
  return { path, bytes: entries.reduce((sum, entry) => sum + entry.bytes, 0), entries };
}
