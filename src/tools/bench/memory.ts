import { readdir, readFile } from "node:fs/promises";
import { sum } from "./statistics.ts";

/** The proportional set size of a process and all its descendants, in bytes. Shared pages count once. */
export async function treeMemory(root: number): Promise<number> {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name)).map(Number);
  const parents = await Promise.all(pids.map((pid) => procField(pid, "status", "PPid")));
  const tree = [root];
  for (const member of tree) tree.push(...pids.filter((_, index) => parents[index] === member));
  return 1024 * sum(await Promise.all(tree.map((pid) => procField(pid, "smaps_rollup", "Pss", "smaps"))));
}

/**
 * Sums a field of a file in `/proc/PID`, or of `fallback` if the kernel lacks that file. It is 0 for a process that has
 * ended.
 */
async function procField(pid: number, file: string, field: string, fallback = file): Promise<number> {
  const read = (name: string) => readFile(`/proc/${pid}/${name}`, "utf8");
  const text = await read(file)
    .catch(() => read(fallback))
    .catch(() => "");
  return sum([...text.matchAll(new RegExp(`^${field}:\\s+(\\d+)`, "gm"))].map((match) => Number(match[1])));
}
