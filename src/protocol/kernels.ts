import type { NativeDevice } from "../runtime/core/core.ts";
import type { Probe } from "../warmup/kernels/probes.ts";
import type { Finding } from "../warmup/kernels/verdicts.ts";
import type { Target } from "./worker.ts";

/** The call to the process that tries our kernels. */
export interface ProbeCalls {
  compare(job: { target: Target; device: NativeDevice; probe: Probe }): Finding | undefined;
}
