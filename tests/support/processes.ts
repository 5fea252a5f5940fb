import { existsSync, readFileSync } from "node:fs";
import { type Server, until } from "./engine.ts";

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

/** Waits for a server to have a live child of this kind. */
export function childOf({ child }: Parent, kind: "__worker" | "__chat"): Promise<number> {
  return until(() => childrenOf(child.pid).find((pid) => procFile(`/proc/${pid}/cmdline`).includes(kind)));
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
