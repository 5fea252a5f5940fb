import { mkdir, truncate } from "node:fs/promises";
import { dirname, join } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { MiB } from "../../common/support/units.ts";
import { readShard } from "../gguf/read.ts";
import { type RemoteFile, request } from "./client.ts";
import { retryWhenBusy } from "./retry.ts";
import type { Hub } from "./settings.ts";

/** A header does not state its length, so longer and longer beginnings are tried. A vocabulary takes up to 16 MiB. */
const LENGTHS = [1, 16, 64].map((mebibytes) => mebibytes * MiB);

/** Fetches a GGUF file's header alone, into a sparse file of the full length under `folder`. */
export async function fetchOutline(hub: Hub, file: RemoteFile, folder: string): Promise<void> {
  const path = join(folder, file.path);
  await mkdir(dirname(path), { recursive: true });
  for (const length of LENGTHS) {
    await Bun.write(path, await retryWhenBusy(() => beginningOf(hub, file, Math.min(length, file.size))));
    await truncate(path, file.size);
    if (length >= file.size) return;
    // A header that runs on into the zeros either fails to parse or puts the tensors' data past what was fetched.
    const header = await readShard(path, { vocabulary: false }).catch(() => undefined);
    if (header?.tensors.some(({ offset }) => offset <= length)) return;
  }
  if (file.size > Math.max(...LENGTHS)) throw new UserError(`${file.path} has no GGUF header that can be read`);
}

/** It stops reading at `length`, since a mirror may ignore the range and send the whole file. */
async function beginningOf(hub: Hub, { path, url }: RemoteFile, length: number): Promise<Buffer> {
  const range = new Headers({ range: `bytes=0-${length - 1}` });
  const { body } = await request(hub, path, url, AbortSignal.timeout(300_000), range);
  const pieces: Uint8Array[] = [];
  let received = 0;
  for await (const piece of body ?? []) {
    pieces.push(piece);
    received += piece.length;
    if (received >= length) return Buffer.concat(pieces, length);
  }
  throw new UserError(`the header of ${path} was cut short: run the command again`);
}
