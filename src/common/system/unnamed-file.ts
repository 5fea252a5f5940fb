import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bySystem } from "./platform.ts";

/**
 * How ffmpeg names a standard input that it can seek in. Its `fd` protocol came with version 6, and Linux has a way
 * that the older ones of its distributions know too.
 */
export const SEEKABLE_INPUT = bySystem({
  linux: { protocol: "file", url: "/dev/stdin" },
  windows: { protocol: "fd", url: "fd:" },
});

/**
 * A temporary file that loses its name before it gets its bytes, and is open at its start. The system frees it with
 * its last handle, so nothing of it stays however this process ends.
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
