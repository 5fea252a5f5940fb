import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bySystem } from "./platform.ts";

/**
 * How to tell ffmpeg to read a standard input that it can seek in. Its `fd` protocol needs version 6, so Linux uses
 * `/dev/stdin`, which also works with the older versions that distributions ship.
 */
export const SEEKABLE_INPUT = bySystem({
  linux: { protocol: "file", url: "/dev/stdin" },
  windows: { protocol: "fd", url: "fd:" },
});

/**
 * Writes bytes to a temporary file that is already unlinked, and returns it open at its start. The system frees the
 * file when its last handle closes, so nothing is left behind however this process ends.
 */
export async function unnamedFile(bytes: Uint8Array): Promise<FileHandle> {
  const path = join(tmpdir(), `engine-${crypto.randomUUID()}`);
  const file = await open(path, "wx+", 0o600);
  try {
    await unlink(path);
    for (let at = 0; at < bytes.length; ) at += (await file.write(bytes, at, bytes.length - at, at)).bytesWritten;
    return file;
  } catch (error) {
    await file.close();
    throw error;
  }
}
