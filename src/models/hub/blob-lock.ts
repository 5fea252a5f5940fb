import { mkdir } from "node:fs/promises";
import { dirname } from "node:path";
import { log } from "../../common/support/log.ts";
import { lockFile } from "../../common/system/file-lock.ts";

/**
 * Takes the lock that `huggingface_hub` and llama.cpp take on a blob, since some versions append to the same partial
 * file as we do. Where the system has no such lock the download goes ahead, as theirs do, and its checksum decides.
 */
export async function lockBlob(path: string, what: string): Promise<AsyncDisposable> {
  await mkdir(dirname(path), { recursive: true });
  return lockFile(path, () => log.info(`Waiting for another program that is downloading ${what}`));
}
