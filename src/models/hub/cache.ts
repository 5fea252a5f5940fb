import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { withSlashes } from "../../common/system/files.ts";
import type { Hub } from "./settings.ts";

/** One commit of a repository, as far as it is downloaded. Its files are links to blobs. */
interface Snapshot {
  folder: string;
  paths: string[];
}

/** A repository's name as the cache spells it: the hub ignores letter case. */
export function cachedSpelling(hub: Hub, repository: string): string {
  return cachedRepositories(hub).find((name) => name.toLowerCase() === repository.toLowerCase()) ?? repository;
}

export function repositoryFolder(hub: Hub, repository: string): string {
  return join(hub.cache, `models--${cachedSpelling(hub, repository).replace("/", "--")}`);
}

/** What to lock while changing a repository's files. */
export function lockOf(hub: Hub, repository: string): string {
  return join(hub.cache, ".locks", `engine--${repository.toLowerCase().replace("/", "--")}`);
}

/** The lock file that other tools use for a blob. */
export function blobLockOf(blob: string): string {
  const root = join(blob, "../..");
  return join(root, "../.locks", basename(root), `${basename(blob)}.lock`);
}

/** A file that exists while a repository's projector has been left out of a download. */
export function skippedProjectorMark(hub: Hub, repository: string): string {
  return join(repositoryFolder(hub, repository), ".projector-skipped");
}

export function cachedRepositories(hub: Hub): string[] {
  return namesIn(hub.cache)
    .filter((name) => name.startsWith("models--"))
    .map((name) => name.slice("models--".length).replace("--", "/"));
}

/** A repository's snapshots: the main branch's first, then from new to old. */
export function cachedSnapshots(hub: Hub, repository: string): Snapshot[] {
  const root = repositoryFolder(hub, repository);
  const reference = join(root, "refs/main");
  const main = existsSync(reference) ? readFileSync(reference, "utf8").trim() : undefined;
  const rank = (commit: string) => (commit === main ? Infinity : statSync(join(root, "snapshots", commit)).mtimeMs);
  return namesIn(join(root, "snapshots"))
    .filter((name) => isFolder(join(root, "snapshots", name)))
    .sort((a, b) => rank(b) - rank(a))
    .map((commit) => join(root, "snapshots", commit))
    .map((folder) => ({ folder, paths: filesUnder(folder) }));
}

/** The entries of a folder that may not exist. */
export function namesIn(folder: string): string[] {
  return isFolder(folder) ? readdirSync(folder).sort() : [];
}

function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

// A link whose blob has been deleted is left out.
function filesUnder(folder: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((path) => statSync(join(folder, path), { throwIfNoEntry: false })?.isFile())
    .map(withSlashes)
    .sort();
}
