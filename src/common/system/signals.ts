import { readFileSync } from "node:fs";
import { bySystem } from "./platform.ts";

/**
 * What asks a program to stop. SIGHUP is the closing of its terminal, unless `nohup` has told it to ignore that. On
 * Windows they are Ctrl-C, Ctrl-Break and the closing of its console.
 */
export const stopSignals = bySystem<() => NodeJS.Signals[]>({
  linux: () => (ignoresHangUp() ? ["SIGTERM", "SIGINT"] : ["SIGTERM", "SIGINT", "SIGHUP"]),
  windows: () => ["SIGINT", "SIGBREAK", "SIGHUP"],
});

/**
 * For a child that its parent ends. A terminal or a service manager signals both at once, and the parent still needs
 * the child while it ends its streams and saves the prompt cache.
 */
export function leaveStoppingToParent(): void {
  for (const signal of stopSignals()) process.on(signal, () => {});
}

/** The lowest bit of the mask of ignored signals is SIGHUP's. */
function ignoresHangUp(): boolean {
  return /^SigIgn:.*[13579bdf]$/m.test(readFileSync("/proc/self/status", "utf8"));
}
