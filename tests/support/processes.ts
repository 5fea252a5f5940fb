import { existsSync, readFileSync } from "node:fs";
import type { Server } from "./engine.ts";
import { until } from "./until.ts";

type Parent = { child: { pid: number } };

function procFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

export function childrenOf(pid: number): number[] {
  if (!existsSync(`/proc/${pid}/task`)) return [];
  const lists = [...new Bun.Glob("*/children").scanSync({ cwd: `/proc/${pid}/task`, absolute: true })];
  return lists.flatMap((list) => procFile(list).match(/\d+/g) ?? []).map(Number);
}

export function isRunning(pid: number): boolean {
  return /\) [^Z]/.test(procFile(`/proc/${pid}/stat`));
}

export function killIfThere(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It has ended already.
  }
}

/** The memory map of a process, which names every library that it has loaded. */
export function mappedLibraries(pid: number): string {
  return readFileSync(`/proc/${pid}/maps`, "utf8");
}

/** Waits for a process to have a live child with `word` in its command line, such as `__worker`. */
export function childOf({ child }: Parent, word: string): Promise<number> {
  return until(() => childrenOf(child.pid).find((pid) => procFile(`/proc/${pid}/cmdline`).includes(word)));
}

/** The pid of a server's one worker, or of the one that has loaded `library`. */
export function workerOf({ child }: Parent, library = "libengine-core.so"): number {
  const worker = childrenOf(child.pid).find((pid) => procFile(`/proc/${pid}/maps`).includes(library));
  if (worker === undefined) throw new Error("the server has no worker");
  return worker;
}

export async function signalWorker(server: Parent, signal: NodeJS.Signals): Promise<number> {
  const worker = await childOf(server, "__worker");
  process.kill(worker, signal);
  return worker;
}

/** What `/health` says, as `200 ok`. */
export async function healthOf({ url }: Server): Promise<string> {
  const response = await fetch(`${url}/health`);
  return `${response.status} ${(await response.json()).status}`;
}

export function untilHealth(server: Server, health: string): Promise<boolean> {
  return until(async () => (await healthOf(server)) === health);
}
