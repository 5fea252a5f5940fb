import { readFileSync } from "node:fs";
import { bySystem } from "./platform.ts";

/**
 * The signals that ask a program to stop. SIGHUP means that its terminal closed, and is left out under `nohup`. On
 * Windows they are Ctrl-C, Ctrl-Break and the closing of the console.
 */
export const stopSignals = bySystem<() => NodeJS.Signals[]>({
  linux: () => (ignoresHangUp() ? ["SIGTERM", "SIGINT"] : ["SIGTERM", "SIGINT", "SIGHUP"]),
  windows: () => ["SIGINT", "SIGBREAK", "SIGHUP"],
});

/**
 * Makes a child ignore the stop signals, so that only its parent ends it. A terminal or a service manager signals both
 * at once, but the parent still needs the child while it ends its streams and saves the prompt cache.
 */
export function leaveStoppingToParent(): void {
  for (const signal of stopSignals()) process.on(signal, () => {});
}

/** The lowest bit of the mask of ignored signals is SIGHUP's. */
function ignoresHangUp(): boolean {
  return /^SigIgn:.*[13579bdf]$/m.test(readFileSync("/proc/self/status", "utf8"));
}
