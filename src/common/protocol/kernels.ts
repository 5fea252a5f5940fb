import type { NativeDevice } from "../../runtime/core/core.ts";
import type { Probe } from "../../runtime/probes/kernels/probes.ts";
import type { Finding } from "../../runtime/probes/kernels/verdicts.ts";
import type { Target } from "./worker.ts";

/** The call to the process that tries our kernels. */
export interface ProbeCalls {
  compare(job: { target: Target; device: NativeDevice; probe: Probe }): Finding | undefined;
}
