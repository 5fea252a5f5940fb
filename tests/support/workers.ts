import { readFileSync } from "node:fs";
import type { Server } from "./engine.ts";

/** The pid of a server's one worker, or of the one that has loaded `library`. */
export function workerOf({ child }: Server, library = "libengine-core.so"): number {
  const children = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8").trim().split(" ").map(Number);
  const worker = children.find((pid) => mappedLibraries(pid).includes(library));
  if (worker === undefined) throw new Error("the server has no worker");
  return worker;
}

/** The memory map of a process, which names every library that it has loaded. */
export function mappedLibraries(pid: number): string {
  return readFileSync(`/proc/${pid}/maps`, "utf8");
}
