import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cachePath } from "../../src/common/support/paths.ts";

/** The folder of this process's temporary files. It is made on first use, and removed after the tests. */
export const SCRATCH = join(tmpdir(), `engine-test-${crypto.randomUUID().slice(0, 8)}`);

/** The cache of all test runs, which keeps converted models but is apart from the user's own. */
export const TEST_CACHE = cachePath("tests");

/** A new empty folder, removed when the tests end. */
export function scratchFolder(): string {
  mkdirSync(SCRATCH, { recursive: true, mode: 0o700 });
  return mkdtempSync(join(SCRATCH, "t"));
}

export function removeScratchFolders(): void {
  rmSync(SCRATCH, { recursive: true, force: true });
}
