import { constants } from "node:fs";
import { mkdir, open } from "node:fs/promises";
import { dirname } from "node:path";
import { log } from "../../support/log.ts";

/**
 * Takes the `flock` that `huggingface_hub` and llama.cpp take on a blob, since some versions append to the same partial
 * file as we do. Where the system has no such lock the download goes ahead, as theirs do, and its checksum decides.
 */
export async function lockBlob(path: string, what: string): Promise<AsyncDisposable> {
  await mkdir(dirname(path), { recursive: true });
  const file = await open(path, constants.O_RDWR | constants.O_CREAT, 0o664).catch(() => open(path, "r"));
  // Bun has no call for it. The lock belongs to the open file, so it outlives the program and ends when we close that.
  const flock = (...flags: string[]) =>
    Bun.spawn(["flock", ...flags, "0"], { stdio: [file.fd, "ignore", "ignore"] }).exited;
  if (Bun.which("flock") && (await flock("-n")) !== 0) {
    log.info(`Waiting for another program that is downloading ${what}`);
    await flock();
  }
  return file;
}
