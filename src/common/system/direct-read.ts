import { ptr } from "bun:ffi";
import { constants } from "node:fs";
import { open } from "node:fs/promises";

/** A direct read's offset, size and memory must all be multiples of the disk's block. */
const BLOCK = 4096;

/**
 * Reads about so many bytes from about that position, in order to time the disk, and says how many it read. It passes by
 * the system's cache of files, except on Windows and on a file system that has no direct reads.
 */
export async function readFromDisk(path: string, position: number, bytes: number): Promise<number> {
  await using file = await open(path, constants.O_RDONLY | constants.O_DIRECT).catch(() => open(path));
  const size = BLOCK * Math.ceil(bytes / BLOCK);
  const room = Buffer.allocUnsafeSlow(size + BLOCK);
  const aligned = BLOCK - (ptr(room) % BLOCK);
  const { bytesRead } = await file.read(room, aligned, size, BLOCK * Math.floor(position / BLOCK));
  return bytesRead;
}
