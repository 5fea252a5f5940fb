import { Child } from "../../common/ipc/child.ts";
import type { ProbeCalls } from "../../common/protocol/kernels.ts";
import type { Target } from "../../common/protocol/load.ts";
import { selfCommand } from "../../common/support/self.ts";

/** A call takes a few seconds, most of them in the driver's compiler. */
export const PROBER_SECONDS = 120;

/** Starts a process that opens a target's device and loads no model. */
export function startProber({ environment }: Target) {
  const child = new Child(selfCommand("__probe"), { environment });
  return { calls: child.connect<ProbeCalls>(), kill: (cause?: string) => child.kill(cause) };
}
