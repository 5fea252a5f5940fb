import type { Computed, Kernels } from "../../kernels/kernels.ts";
import { NO_KERNELS } from "../../kernels/selection.ts";
import { compareOutputs } from "../agreement.ts";
import { hasMatrixUnits } from "./limits.ts";
import type { Finding } from "./measurements.ts";
import type { Probe } from "./probe.ts";

type Runner = Pick<Kernels, "run">;

const TIMED_RUNS = 12;

/** If the times of one kernel vary by more than this factor, other work is running on the device. */
const STEADY_SPREAD = 1.5;

/** A variant must be this many times as fast as the default to replace it, so that noise seldom decides. */
const CLEAR_GAIN = 1.03;

/** Mesa's software device would take minutes over operations of a model's size, so nothing is timed there. */
export function isTimed({ description }: { description: string }): boolean {
  return !/llvmpipe/.test(description);
}

/**
 * Runs a probe. An operation that the device cannot run, such as attention with heads too large for it, is left out.
 * There is no finding if all are.
 */
export function compare(kernels: Runner, device: string, probe: Probe): Finding | undefined {
  if (probe.needsMatrices && !hasMatrixUnits(kernels, device)) return undefined;
  let finding: Finding | undefined = probe.checks.length === 0 ? {} : undefined;
  for (const operation of probe.checks) {
    const [ours] = kernels.run(device, [probe.ours], operation);
    const [reference] = ours ? kernels.run("CPU", [NO_KERNELS], operation) : [];
    if (!ours || !reference) continue;
    const fault = faultOf(ours, reference, "cpu");
    if (fault) return { fault };
    finding = {};
  }
  return finding && probe.timed.length > 0 ? time(kernels, device, probe) : finding;
}

function time(kernels: Runner, device: string, { ours, theirs, variants = [], timed }: Probe): Finding | undefined {
  const seconds = { ours: 0, theirs: 0, variants: variants.map(() => 0) };
  let spread = 1;
  for (const operation of timed) {
    const results = kernels.run(device, [ours, theirs, ...variants], { ...operation, timedRuns: TIMED_RUNS });
    const [usual, reference, ...others] = results;
    if (!usual || !reference) continue;
    const fault = faultOf(usual, reference, "operation");
    if (fault) return { fault };
    spread = Math.max(spread, usual.spread, reference.spread);
    seconds.ours += usual.seconds;
    seconds.theirs += reference.seconds;
    // A variant whose result is wrong can never be the quickest.
    seconds.variants = others.map((other, index) =>
      faultOf(other, reference, "operation") ? Infinity : other.seconds + (seconds.variants[index] ?? 0),
    );
  }
  if (seconds.ours === 0) return undefined;
  const quickest = Math.min(...seconds.variants);
  const variant = CLEAR_GAIN * quickest < seconds.ours ? seconds.variants.indexOf(quickest) : undefined;
  const best = variant === undefined ? seconds.ours : quickest;
  const speedUp = Number((seconds.theirs / best).toPrecision(3));
  // The times of tiny operations vary on an idle device too. That is harmless if one kernel wins by a larger factor.
  const busy = spread > Math.max(STEADY_SPREAD, speedUp, 1 / speedUp) || undefined;
  return { speedUp, seconds: best, variant, busy };
}

function faultOf(ours: Computed, reference: Computed, tolerance: "operation" | "cpu"): string | undefined {
  const { error, passed } = compareOutputs(ours.values, reference.values, tolerance);
  if (passed) return undefined;
  const other = tolerance === "cpu" ? "the CPU's" : "llama.cpp's";
  return `its result differs from ${other}, with a relative error of ${error.toPrecision(2)}`;
}
