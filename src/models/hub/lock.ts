import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";

/** Runs `work`, which writes to `path`, while no other process does. A killed process's lock lapses in 20 s. */
export async function writingAlone<T>(path: string, what: string, work: () => Promise<T>): Promise<T> {
  try {
    await using _ = await acquire(path, what);
    return await work();
  } catch (error) {
    const cause = error instanceof Error && "code" in error && STORAGE_FAULTS.get(error.code);
    if (!cause) throw error;
    throw new UserError(`${what} cannot be saved in ${dirname(path)}: ${cause}`);
  }
}

const MOVE = "point HF_HOME (downloads) or ENGINE_CACHE_DIR (conversions) elsewhere";
const STORAGE_FAULTS: ReadonlyMap<unknown, string> = new Map([
  ["ENOSPC", `the disk is full, so free some space or ${MOVE}`],
  ["EDQUOT", `the disk quota is used up, so free some space or ${MOVE}`],
  ["EACCES", `it is not writable, so ${MOVE}`],
  ["EROFS", `it is read-only, so ${MOVE}`],
  ["ENOTDIR", `it is not a folder, so ${MOVE}`],
]);

async function acquire(path: string, what: string): Promise<AsyncDisposable> {
  // Loaded late: it hooks the process's signals, which a model that is already there should not pay for.
  const { lock } = await import("proper-lockfile");
  await mkdir(dirname(path), { recursive: true });
  for (let attempt = 0; ; attempt++) {
    try {
      // A suspended laptop outsleeps its lock. What is written is checked or atomic, so carrying on is safe.
      const release = await lock(path, { realpath: false, stale: 20_000, onCompromised() {} });
      return { [Symbol.asyncDispose]: () => release().catch(() => {}) };
    } catch (error) {
      if (!(error instanceof Error && "code" in error && error.code === "ELOCKED")) throw error;
      if (attempt === 0) log.info(`Waiting for another process that is saving ${what}`);
      await Bun.sleep(200);
    }
  }
}
