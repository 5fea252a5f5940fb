import { statSync } from "node:fs";

/** Changes whenever the file does: any write changes its ctime, which no tool can set back. */
export function stampOf(path: string): string {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return found ? `${found.ino} ${found.size} ${found.mtimeNs} ${found.ctimeNs}` : "absent";
}

/** The same for all the names of one file, whether they are symbolic or hard links. */
export function identityOf(path: string): string {
  const found = statSync(path, { bigint: true, throwIfNoEntry: false });
  return found ? `${found.dev} ${found.ino}` : path;
}
