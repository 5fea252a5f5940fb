import { readFileSync } from "node:fs";
import { bySystem } from "./platform.ts";
import { kernel32 } from "./win32.ts";

const QUERY_AND_READ = 0x410;

/** A text that changes while a process reads files or touches new memory, as one does that is loading a model. */
export const activityOf = bySystem({ linux: onLinux, windows: onWindows });

function onLinux(pid?: number): string {
  const fields = procFile(`/proc/${pid}/stat`)
    .replace(/^.*\) /s, "")
    .split(" ");
  // After the name, minor page faults are the eighth field and major ones the tenth.
  return [fields[7], fields[9], procFile(`/proc/${pid}/io`).match(/^rchar: (\d+)/)?.[1]].join();
}

function procFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function onWindows(pid = 0): string {
  const system = kernel32();
  const child = system.OpenProcess(QUERY_AND_READ, 0, pid);
  const [memory, io] = [new Uint32Array(18), new BigUint64Array(6)];
  system.K32GetProcessMemoryInfo(child, memory, memory.byteLength);
  system.GetProcessIoCounters(child, io);
  system.CloseHandle(child);
  // Page faults, and bytes read.
  return `${memory[1]},${io[3]}`;
}
