import { bySystem } from "./platform.ts";

/** What asks a server to stop. On Windows they are Ctrl-C, Ctrl-Break and the closing of its console. */
export const STOP_SIGNALS = bySystem<NodeJS.Signals[]>({
  linux: ["SIGTERM", "SIGINT"],
  windows: ["SIGINT", "SIGBREAK", "SIGHUP"],
});
