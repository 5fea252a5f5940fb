import { ChildLost } from "../../../common/ipc/calls.ts";
import { within } from "../../../common/ipc/restartable.ts";
import { messageOf } from "../../../common/support/errors.ts";
import type { Verdict } from "../verdict.ts";
import { type Finding, isFaulty, KERNEL_NAMES, type KernelEvidence, type Measurement } from "./measurements.ts";
import type { Probe } from "./probes.ts";

/** One unsteady timing among dozens happens on an idle GPU too, so a device counts as busy only after this many. */
const TIMINGS = 3;

/** A process that compares kernels. Once it has been killed or has crashed, a call fails with `ChildLost`. */
export interface Prober {
  compare(probe: Probe): Promise<Finding | undefined>;
  kill(cause?: string): Promise<unknown>;
}

/**
 * Runs each probe for at most `seconds`. A kernel that fails is not tried again, and the rest get a new process.
 * A crash or a hang may be due to the machine, so it is conclusive only if the `earlier` run had one too.
 */
export async function runProbes(
  probes: Probe[],
  start: () => Prober,
  seconds: number,
  earlier?: KernelEvidence,
): Promise<Verdict<KernelEvidence>> {
  const measurements: Measurement[] = [];
  let lost = false;
  let doubt: string | undefined;
  let prober: Prober | undefined;
  for (const probe of probes) {
    const { kernel, tokens } = probe;
    if (isFaulty(kernel, measurements)) continue;
    prober ??= start();
    try {
      const finding = await measure(prober, probe, seconds, doubt ? 1 : TIMINGS);
      if (finding) measurements.push({ kernel, tokens, ...finding });
      if (finding?.busy) doubt ??= "the device was busy";
    } catch (error) {
      measurements.push({ kernel, tokens, fault: `its trial failed: ${messageOf(error)}` });
      lost ||= error instanceof ChildLost;
      const repeated = error instanceof ChildLost && earlier?.lost;
      if (!repeated) doubt ??= `${KERNEL_NAMES[kernel]} failed in a way that may pass`;
      await prober.kill();
      prober = undefined;
    }
  }
  await prober?.kill();

  const evidence = { measurements, lost };
  if (doubt) return { result: "inconclusive", why: doubt, evidence };
  const faulty = measurements.filter(({ fault }) => fault).map(({ kernel }) => KERNEL_NAMES[kernel]);
  if (faulty.length === 0) return { result: "pass", evidence };
  return { result: "fail", why: `${faulty.join(" and ")} cannot be used`, evidence };
}

async function measure(prober: Prober, probe: Probe, seconds: number, tries: number): Promise<Finding | undefined> {
  const finding = await within(prober, { seconds }, prober.compare(probe));
  return finding?.busy && tries > 1 ? measure(prober, probe, seconds, tries - 1) : finding;
}
