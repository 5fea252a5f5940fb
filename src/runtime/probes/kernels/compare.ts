import type { Computed, Kernels } from "../../kernels/kernels.ts";
import { ALLOWED_ERROR, relativeError } from "../../kernels/operations.ts";
import { NO_KERNELS } from "../../kernels/selection.ts";
import type { Probe } from "./probes.ts";
import type { Finding } from "./verdicts.ts";

const TIMED_RUNS = 20;

/** Times that spread further than this tell of other work on the device, and not of the kernels. */
const STEADY_SPREAD = 1.5;

/** The CPU rounds its inputs to 8 bits, which alone makes half of the usual bound. An overflow is far beyond either. */
const OUTLIER_ERROR = 10 * ALLOWED_ERROR;

/** Mesa's software device would take minutes over operations of a model's size, so it is timed on the checks. */
const SOFTWARE_DEVICE = /llvmpipe/;

/** Runs a probe. There is no finding if the device has no kernel of ours, or of upstream's, for its operations. */
export function compare(
  kernels: Pick<Kernels, "run">,
  device: { name: string; description: string },
  probe: Probe,
): Finding | undefined {
  for (const operation of probe.outliers ?? []) {
    const [ours] = kernels.run(device.name, [probe.ours], operation);
    const [reference] = kernels.run("CPU", [NO_KERNELS], operation);
    const fault = ours && reference && faultOf(ours, reference, OUTLIER_ERROR, "the CPU's on large activations");
    if (fault) return { fault };
  }
  const software = SOFTWARE_DEVICE.test(device.description);
  const operations = software ? probe.checks : [...probe.checks, ...probe.timed];
  const seconds = { ours: 0, theirs: 0 };
  let spread = 1;
  for (const operation of operations) {
    const timedRuns = software ? 1 : probe.timed.includes(operation) ? TIMED_RUNS : 0;
    const [ours, theirs] = kernels.run(device.name, [probe.ours, probe.theirs], { ...operation, timedRuns });
    if (!ours || !theirs) return undefined;
    const fault = faultOf(ours, theirs, ALLOWED_ERROR, "llama.cpp's");
    if (fault) return { fault };
    if (timedRuns === 0) continue;
    spread = Math.max(spread, ours.spread, theirs.spread);
    seconds.ours += ours.seconds;
    seconds.theirs += theirs.seconds;
  }
  const speedUp = Number((seconds.theirs / seconds.ours).toPrecision(3));
  // Tiny operations are unsteady on an idle device too, which does not matter where one kernel wins by more.
  const busy = spread > Math.max(STEADY_SPREAD, speedUp, 1 / speedUp) || undefined;
  return { speedUp, busy };
}

function faultOf(ours: Computed, reference: Computed, allowed: number, referenceName: string): string | undefined {
  const error = relativeError(ours.values, reference.values);
  if (error <= allowed) return undefined;
  return `its result differs from ${referenceName}, with a relative error of ${error.toPrecision(2)}`;
}
