import { freemem, totalmem } from "node:os";
import { dirname } from "node:path";
import { type AmdMemory, amdMemory, pooledBytes } from "./amd-memory.ts";
import { bySystem } from "./platform.ts";
import { readOrEmpty } from "./proc-files.ts";
import { kernel32 } from "./win32.ts";

export interface HostMemory {
  /** What this process could still take without swapping or passing a cgroup's limit. */
  available: number;
  total: number;
  amd?: AmdMemory;
}

export const hostMemory = bySystem<(root?: string) => HostMemory>({ linux: onLinux, windows: onWindows });

// Installed memory that Windows cannot use is taken to be reserved for the integrated GPU. How much of that is free is
// found out through Vulkan.
function onWindows(): HostMemory {
  const kibibytes = new BigUint64Array(1);
  kernel32().GetPhysicallyInstalledSystemMemory(kibibytes);
  const carvedOut = 1024 * Number(kibibytes[0]) - totalmem();
  return { available: freemem(), total: totalmem(), amd: carvedOut > 0 ? { vramFree: carvedOut } : undefined };
}

/** Reads `/proc` and `/sys` under `root`. */
function onLinux(root = "/"): HostMemory {
  const info = readOrEmpty(root, "proc/meminfo");
  const lines = new Map(info.matchAll(/^(\w+):\s*(\d+) kB/gm).map(([, name, size]) => [name, 1024 * Number(size)]));
  const free = (lines.get("MemAvailable") ?? Infinity) + pooledBytes(root, (name) => lines.get(name));
  const available = Math.min(free, ...cgroupHeadrooms(root));
  return { available, total: lines.get("MemTotal") ?? Infinity, amd: amdMemory(root) };
}

const CGROUP_VERSIONS = [
  { line: /^0::(.*)$/m, mount: "sys/fs/cgroup", limit: "memory.max", usage: "memory.current", prefix: "" },
  {
    line: /^\d+:memory:(.*)$/m,
    mount: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    prefix: "total_",
  },
];

/**
 * The free memory under the limit of this process's cgroup and of each ancestor. Cached files count as free, since the
 * kernel can drop them.
 */
function cgroupHeadrooms(root: string): number[] {
  return CGROUP_VERSIONS.flatMap(({ line, mount, limit, usage, prefix }) =>
    ancestors(readOrEmpty(root, "proc/self/cgroup").match(line)?.[1] ?? "/").map((group) => {
      const file = (name: string) => readOrEmpty(root, mount, group, name);
      const stat = (name: string) => Number(file("memory.stat").match(`(?:^|\n)${prefix}${name} (\\d+)`)?.[1] ?? 0);
      const most = Number(file(limit)) || Infinity;
      return most - Number(file(usage)) + stat("active_file") + stat("inactive_file");
    }),
  );
}

function ancestors(path: string): string[] {
  return path === dirname(path) ? [path] : [path, ...ancestors(dirname(path))];
}
