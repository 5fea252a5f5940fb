import type { Writable } from "node:stream";
import { MiB } from "../support/units.ts";

/**
 * Writes to a pipe in order, and a long message one slice at a time. Bun copies all that is unsent whenever the pipe
 * takes some, so one write of 256 MiB would cost seconds.
 */
export function pacedWriter(pipe: Writable): (bytes: Buffer) => void {
  const slices: Buffer[] = [];
  function writeFirst(): void {
    if (!slices[0]) return;
    pipe.write(slices[0], () => {
      slices.shift();
      writeFirst();
    });
  }
  return (bytes) => {
    const isIdle = slices.length === 0;
    if (isIdle && bytes.length <= MiB) return void pipe.write(bytes);
    for (let at = 0; at < bytes.length; at += MiB) slices.push(bytes.subarray(at, at + MiB));
    if (isIdle) writeFirst();
  };
}
