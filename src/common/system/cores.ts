import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { bySystem } from "./platform.ts";
import { kernel32 } from "./win32.ts";

/** A core's two hardware threads share its vector units, so using both would only add waiting. */
export function physicalCores(): number {
  return Math.min(bySystem({ linux: onLinux, windows: onWindows })() || Infinity, availableParallelism());
}

function onLinux(): number {
  try {
    const folder = "/sys/devices/system/cpu";
    const siblings = readdirSync(folder)
      .filter((name) => /^cpu\d+$/.test(name))
      .map((name) => readFileSync(`${folder}/${name}/topology/thread_siblings`, "utf8"));
    return new Set(siblings).size;
  } catch {
    return 0;
  }
}

// Windows returns one record for each core. A record starts with its kind, followed by its length.
function onWindows(): number {
  const records = Buffer.alloc(2 ** 16);
  const length = Uint32Array.of(records.length);
  if (!kernel32().GetLogicalProcessorInformationEx(0, records, length)) return 0;
  let count = 0;
  for (let at = 0; at < (length[0] ?? 0); at += records.readUInt32LE(at + 4)) count++;
  return count;
}

/** The number of CPU threads that compute: `--threads` if it was given, and otherwise one for each physical core. */
export function threadCount({ threads }: { threads?: number }): number {
  return threads ?? physicalCores();
}
