import type { Kernels } from "../../runtime/kernels/kernels.ts";
import { ALLOWED_ERROR, relativeError } from "../../runtime/kernels/operations.ts";
import type { Probe } from "./probes.ts";
import type { Finding } from "./verdicts.ts";

const TIMED_RUNS = 20;

/** Times that spread further than this tell of other work on the device, and not of the kernels. */
const STEADY_SPREAD = 1.5;

/** Mesa's software device would take minutes over operations of a model's size, so it is timed on the checks. */
const SOFTWARE_DEVICE = /llvmpipe/;

/** Runs a probe. There is no finding if the device has no kernel of ours, or of upstream's, for its operations. */
export function compare(
  kernels: Pick<Kernels, "run">,
  device: { name: string; description: string },
  probe: Probe,
): Finding | undefined {
  const software = SOFTWARE_DEVICE.test(device.description);
  const operations = software ? probe.checks : [...probe.checks, ...probe.timed];
  const seconds = { ours: 0, theirs: 0 };
  let spread = 1;
  for (const operation of operations) {
    const timedRuns = software ? 1 : probe.timed.includes(operation) ? TIMED_RUNS : 0;
    const [ours, theirs] = kernels.run(device.name, [probe.ours, probe.theirs], { ...operation, timedRuns });
    if (!ours || !theirs) return undefined;
    const error = relativeError(ours.values, theirs.values);
    if (!(error <= ALLOWED_ERROR)) {
      return { fault: `its result differs from llama.cpp's, with a relative error of ${error.toPrecision(2)}` };
    }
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
