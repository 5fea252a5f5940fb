import { statSync } from "node:fs";

/** Changes whenever the file does: any write changes its ctime, which no tool can set back. */
export function stampOf(path: string): string {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return found ? `${found.ino} ${found.size} ${found.mtimeNs} ${found.ctimeNs}` : "absent";
}

/** Identifies a file, so that all its symbolic and hard links give the same value. */
export function identityOf(path: string): string {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return found ? `${found.dev} ${found.ino}` : path;
}
