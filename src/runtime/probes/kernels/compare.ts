import type { Computed, Kernels } from "../../kernels/kernels.ts";
import { NO_KERNELS } from "../../kernels/selection.ts";
import { compareOutputs } from "../agreement.ts";
import type { Finding } from "./measurements.ts";
import type { Probe } from "./probes.ts";

const TIMED_RUNS = 20;

/** If the times of one kernel vary by more than this factor, other work is running on the device. */
const STEADY_SPREAD = 1.5;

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
    const fault = ours && reference && faultOf(ours, reference, "outliers");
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
    const fault = faultOf(ours, theirs, "operation");
    if (fault) return { fault };
    if (timedRuns === 0) continue;
    spread = Math.max(spread, ours.spread, theirs.spread);
    seconds.ours += ours.seconds;
    seconds.theirs += theirs.seconds;
  }
  const speedUp = Number((seconds.theirs / seconds.ours).toPrecision(3));
  // The times of tiny operations vary on an idle device too. That is harmless if one kernel wins by a larger factor.
  const busy = spread > Math.max(STEADY_SPREAD, speedUp, 1 / speedUp) || undefined;
  return { speedUp, busy };
}

function faultOf(ours: Computed, reference: Computed, tolerance: "operation" | "outliers"): string | undefined {
  const { error, passed } = compareOutputs(ours.values, reference.values, tolerance);
  if (passed) return undefined;
  const other = tolerance === "outliers" ? "the CPU's on large activations" : "llama.cpp's";
  return `its result differs from ${other}, with a relative error of ${error.toPrecision(2)}`;
}
