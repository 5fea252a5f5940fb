import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Keys } from "../../server/api/settings.ts";
import { stillArriving } from "../../server/serving/arriving.ts";
import { scanFolder } from "../../server/serving/models-folder.ts";
import type { Catalog } from "../../server/serving/offer.ts";
import type { Flags } from "../flags/flag.ts";
import { namesModel } from "../flags/model-flags.ts";
import { MANY } from "../flags/server-flags.ts";
import { joinKeys } from "./key-sources.ts";

const YAML = /\.ya?ml$/i;

export function servesMany(flags: Flags): boolean {
  return catalogPaths(flags).length > 0 || !namesModel(flags);
}

/** Whether the flags name no model, so that all the downloaded ones are offered. */
export function servesDownloads(flags: Flags): boolean {
  return catalogPaths(flags).length === 0 && !namesModel(flags);
}

/** The files and folders that list the models. */
export function catalogPaths(flags: Flags): string[] {
  return [MANY.folder, MANY.config, MANY.configFolder].flatMap((flag) => flags.all(flag));
}

/** Whether the server stands in for llama-swap, and so takes its port. */
export function readsSwapConfig(flags: Flags): boolean {
  return flags.has(MANY.configFolder) || flags.all(MANY.config).some((file) => YAML.test(file));
}

/** The models of the config files, and those of the folders that have no namesake there. */
export async function readCatalog(flags: Flags): Promise<Required<Catalog> & Keys> {
  if (servesDownloads(flags)) {
    const { downloadedModels } = await import("../../server/serving/downloaded.ts");
    return { entries: await downloadedModels(), apiKeys: [], warnings: [], selectors: [], profiles: [] };
  }
  const inFolders = flags.all(MANY.configFolder).flatMap((folder) =>
    readdirSync(folder)
      .filter((name) => YAML.test(name))
      .sort()
      .map((name) => join(folder, name)),
  );
  const catalogs = await Promise.all([...flags.all(MANY.config), ...inFolders].map(readFile));
  const listed = catalogs.flatMap(({ entries }) => entries);
  const scanned = flags
    .all(MANY.folder)
    .flatMap(scanFolder)
    .filter((found) => !listed.some(({ name }) => name === found.name));
  const delays = await Promise.all(scanned.map(({ source }) => "path" in source && stillArriving(source.path)));
  return {
    entries: [...listed, ...scanned.filter((_, index) => !delays[index])],
    ...joinKeys(catalogs),
    selectors: catalogs.flatMap(({ selectors = [] }) => selectors),
    profiles: catalogs.flatMap(({ profiles = [] }) => profiles),
    warnings: [
      ...catalogs.flatMap(({ warnings = [] }) => warnings),
      ...scanned.flatMap(({ name }, index) =>
        delays[index] ? `${name} is offered once it is whole: ${delays[index]}` : [],
      ),
    ],
  };
}

async function readFile(file: string): Promise<Catalog & Partial<Keys>> {
  if (YAML.test(file)) return (await import("../../server/serving/llama-swap/catalog.ts")).readSwapCatalog(file);
  return { entries: (await import("../../server/serving/config-file.ts")).readConfig(file) };
}
