import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import type { LockOptions } from "proper-lockfile";
import { isSystemError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { lockFile } from "../../common/system/file-lock.ts";

/** Runs `work`, which writes to `path`, while no other process does. A killed process's lock expires after 20 s. */
export async function writingAlone<T>(path: string, what: string, work: () => Promise<T>): Promise<T> {
  try {
    await using _ = await acquire(path, what);
    return await work();
  } catch (error) {
    const cause = isSystemError(error) && STORAGE_FAULTS.get(error.code);
    if (!cause) throw error;
    throw new UserError(`${what} cannot be saved in ${dirname(path)}: ${cause}`);
  }
}

const MOVE = "point HF_HOME (downloads) or ENGINE_CACHE_DIR (conversions) elsewhere";
const STORAGE_FAULTS: ReadonlyMap<string, string> = new Map([
  ["ENOSPC", `the disk is full, so free some space or ${MOVE}`],
  ["EDQUOT", `the disk quota is used up, so free some space or ${MOVE}`],
  ["EACCES", `it is not writable, so ${MOVE}`],
  ["EROFS", `it is read-only, so ${MOVE}`],
  ["ENOTDIR", `it is not a folder, so ${MOVE}`],
]);

const LOCK: LockOptions = {
  realpath: false,
  stale: 20_000,
  // A lock expires while a laptop is suspended. Every write is verified or atomic, so it is safe to carry on without it.
  onCompromised() {},
};

async function acquire(path: string, what: string): Promise<AsyncDisposable> {
  // The library installs signal handlers when it is imported, so it is loaded only when something has to be written.
  const { lock } = await import("proper-lockfile");
  await mkdir(dirname(path), { recursive: true });
  // The first try has no retries, because the library would also retry errors such as a read-only folder for ever.
  const release = await lock(path, LOCK).catch((error) => {
    if (error.code !== "ELOCKED") throw error;
    log.info(`Waiting for another process that is saving ${what}`);
    return lock(path, { ...LOCK, retries: { forever: true, factor: 1, minTimeout: 200 } });
  });
  return { [Symbol.asyncDispose]: () => release().catch(() => {}) };
}

/**
 * Takes the lock that `huggingface_hub` and llama.cpp take on a blob, since some versions append to the same partial
 * file as we do. On a file system with no locks the download goes ahead, and its checksum shows any clash.
 */
export async function lockBlob(path: string, what: string): Promise<AsyncDisposable> {
  await mkdir(dirname(path), { recursive: true });
  return lockFile(path, () => log.info(`Waiting for another program that is downloading ${what}`));
}
