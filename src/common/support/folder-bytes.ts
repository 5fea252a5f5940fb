import { readdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";

/** The size of all files under a folder but those named `except`. A folder that cannot be read counts as empty. */
export function folderBytes(folder: string, except?: string): number {
  const files = filesIn(folder).filter((file) => basename(file) !== except);
  return files.reduce((sum, file) => sum + (statSync(file, { throwIfNoEntry: false })?.size ?? 0), 0);
}

function filesIn(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
    return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  } catch {
    return [];
  }
}
