// Reads files as the expert cache does, in order to time the disk.
import { dlopen, ptr } from "bun:ffi";
import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { MiB } from "../support/units.ts";
import { bySystem } from "./platform.ts";

/** A direct read's offset, size and memory must all be multiples of the disk's block. */
const BLOCK = 4096;

const HUGE_PAGE = 2 * MiB;
const MADV_HUGEPAGE = 14;

const askForHugePages = bySystem<(memory: Buffer) => void>({
  linux(memory) {
    const libc = dlopen("libc.so.6", { madvise: { args: ["ptr", "u64", "i32"], returns: "i32" } });
    libc.symbols.madvise(memory, memory.length, MADV_HUGEPAGE);
    libc.close();
  },
  windows() {},
});

/** Memory for reads of up to so many bytes. It lies in huge pages if it can, since a disk fills those faster. */
export function readMemory(bytes: number): Buffer {
  const size = HUGE_PAGE * Math.ceil(bytes / HUGE_PAGE);
  const whole = Buffer.allocUnsafeSlow(size + HUGE_PAGE);
  const memory = whole.subarray(HUGE_PAGE - (ptr(whole) % HUGE_PAGE)).subarray(0, size);
  askForHugePages(memory);
  return memory;
}

/**
 * Reads about so many bytes from about that position, and says how many it read. It passes by the system's cache of
 * files, except on Windows and on a file system that has no direct reads.
 */
export async function readFromDisk(path: string, position: number, bytes: number, memory: Buffer): Promise<number> {
  await using file = await open(path, constants.O_RDONLY | constants.O_DIRECT).catch(() => open(path));
  const { bytesRead } = await file.read(memory, 0, BLOCK * Math.ceil(bytes / BLOCK), position - (position % BLOCK));
  return bytesRead;
}
