import { readdir, readFile } from "node:fs/promises";
import { sum } from "./statistics.ts";

/** The proportional set size of a process and all its descendants, in bytes. Shared pages count once. */
export async function treeMemory(root: number): Promise<number> {
  const tree = await treeOf(root);
  return 1024 * sum(await Promise.all(tree.map((pid) => procField(pid, "smaps_rollup", "Pss", "smaps"))));
}

/** The CPU time of a process and all its descendants, those that have ended included. */
export async function treeSeconds(root: number): Promise<number> {
  const lines = await Promise.all(
    (await treeOf(root)).map((pid) => readFile(`/proc/${pid}/stat`, "utf8").catch(() => "")),
  );
  // These fields come after the program's name, which may hold spaces. They count hundredths of a second.
  const ticks = lines.flatMap((line) =>
    line
      .slice(line.lastIndexOf(")") + 2)
      .split(" ")
      .slice(11, 15),
  );
  return sum(ticks.map(Number)) / 100;
}

async function treeOf(root: number): Promise<number[]> {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name)).map(Number);
  const parents = await Promise.all(pids.map((pid) => procField(pid, "status", "PPid")));
  const tree = [root];
  for (const member of tree) tree.push(...pids.filter((_, index) => parents[index] === member));
  return tree;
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
