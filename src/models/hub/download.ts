import { existsSync } from "node:fs";
import { open, rm } from "node:fs/promises";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { replace } from "../../common/system/files.ts";
import { lockBlob } from "./blob-lock.ts";
import { blobLockOf } from "./cache.ts";
import { type RemoteFile, request } from "./client.ts";
import { HubBusy, HubUnreachable, patiently } from "./retry.ts";
import type { Hub } from "./settings.ts";

/** Tries in a row that may bring no new byte. */
const ATTEMPTS = 3;
const STALL_MS = 60_000;

/** Downloads `file` to `blob`, going on from where any earlier try ended, and verifies it. */
export async function downloadBlob(hub: Hub, file: RemoteFile, blob: string, onProgress: (bytes: number) => void) {
  await using _ = await lockBlob(blobLockOf(blob), file.path);
  if (existsSync(blob)) return;
  const partial = `${blob}.incomplete`;
  const have = () => Bun.file(partial).size;
  if (have() > file.size) await rm(partial);

  for (let failures = 0, furthest = have(); !existsSync(partial) || have() < file.size; ) {
    try {
      await patiently(() => receive(hub, file, partial, onProgress));
    } catch (error) {
      failures = have() > furthest ? 0 : failures + 1;
      furthest = Math.max(furthest, have());
      if (!(error instanceof HubUnreachable) || error instanceof HubBusy || failures === ATTEMPTS) throw error;
      await Bun.sleep(500 * failures);
    }
  }
  if ((await checksumOf(partial, file)) !== file.checksum) {
    await rm(partial);
    throw new UserError(`${file.path} arrived damaged: its checksum is not the hub's. Run the command again`);
  }
  await replace(partial, blob);
}

async function receive(hub: Hub, file: RemoteFile, partial: string, onProgress: (bytes: number) => void) {
  const stalled = new AbortController();
  using timer = setTimeout(() => stalled.abort(), STALL_MS);
  const response = await request(hub, file.path, file.url, stalled.signal, Bun.file(partial).size);
  await using output = await open(partial, response.status === 206 ? "a" : "w");
  let size = (await output.stat()).size;
  const cut = (cause: string) =>
    new HubUnreachable(`the download of ${file.path} broke off (${cause}): run the command again to resume it`);

  const reader = response.body?.getReader();
  while (reader && size < file.size) {
    const { value } = await reader.read().catch((error) => Promise.reject(cut(messageOf(error))));
    if (!value) break;
    await output.writeFile(value);
    size += value.length;
    onProgress(size);
    timer.refresh();
  }
  stalled.abort();
  if (size < file.size) throw cut("it ended early");
}

async function checksumOf(path: string, { checksum, size }: RemoteFile): Promise<string> {
  const hasher =
    checksum.length === 64 ? new Bun.CryptoHasher("sha256") : new Bun.CryptoHasher("sha1").update(`blob ${size}\0`);
  for await (const chunk of Bun.file(path).stream()) hasher.update(chunk);
  return hasher.digest("hex");
}
