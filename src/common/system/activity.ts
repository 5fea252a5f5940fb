import { bySystem } from "./platform.ts";
import { readOrEmpty } from "./proc-files.ts";
import { kernel32 } from "./win32.ts";

const QUERY_AND_READ = 0x410;

/** A value that changes while a process reads files or touches new memory, as it does while it loads a model. */
export const activityOf = bySystem({ linux: onLinux, windows: onWindows });

function onLinux(pid?: number): string {
  const fields = readOrEmpty(`/proc/${pid}/stat`)
    .replace(/^.*\) /s, "")
    .split(" ");
  // After the name, minor page faults are the eighth field and major ones the tenth.
  return [fields[7], fields[9], readOrEmpty(`/proc/${pid}/io`).match(/^rchar: (\d+)/)?.[1]].join();
}

function onWindows(pid = 0): string {
  const system = kernel32();
  const child = system.OpenProcess(QUERY_AND_READ, 0, pid);
  const [memory, io] = [new Uint32Array(18), new BigUint64Array(6)];
  system.K32GetProcessMemoryInfo(child, memory, memory.byteLength);
  system.GetProcessIoCounters(child, io);
  system.CloseHandle(child);
  // These two fields are the number of page faults and the bytes read.
  return `${memory[1]},${io[3]}`;
}
