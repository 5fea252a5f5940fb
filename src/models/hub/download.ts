import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { type Download, downloadResuming } from "../../common/support/download.ts";
import { UserError } from "../../common/support/errors.ts";
import { fileDigest } from "../../common/support/hash.ts";
import { replace } from "../../common/system/files.ts";
import { blobLockOf } from "./cache.ts";
import { type RemoteFile, request } from "./client.ts";
import { lockBlob } from "./lock.ts";
import { retryWhenBusy } from "./retry.ts";
import type { Hub } from "./settings.ts";

/** Downloads `file` to `blob`, continuing any earlier download of it, and verifies its checksum. */
export async function downloadBlob(hub: Hub, file: RemoteFile, blob: string, onProgress: (bytes: number) => void) {
  await using _ = await lockBlob(blobLockOf(blob), file.path);
  if (existsSync(blob)) return;
  const partial = `${blob}.incomplete`;
  if (Bun.file(partial).size > file.size) await rm(partial);

  const download: Download = {
    name: file.path,
    path: partial,
    size: file.size,
    request: (headers, signal) => request(hub, file.path, file.url, signal, headers),
    onProgress,
  };
  await retryWhenBusy(() => downloadResuming(download));
  // A small file's checksum is its Git object id, which also covers this header.
  const gitObject = new Bun.CryptoHasher("sha1").update(`blob ${file.size}\0`);
  const hasher = file.checksum.length === 64 ? new Bun.CryptoHasher("sha256") : gitObject;
  if ((await fileDigest(partial, hasher)) !== file.checksum) {
    await rm(partial);
    throw new UserError(`${file.path} arrived damaged: its checksum is not the hub's. Run the command again`);
  }
  await replace(partial, blob);
}
