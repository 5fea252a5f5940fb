import { ChildLost } from "../../../common/ipc/calls.ts";
import { messageOf } from "../../../common/support/errors.ts";
import type { Probe } from "./probes.ts";
import { type Finding, isFaulty, type Verdict } from "./verdicts.ts";

/** A process that compares kernels. Once it has been killed or has crashed, a call fails with `ChildLost`. */
export interface Prober {
  compare(probe: Probe): Promise<Finding | undefined>;
  kill(cause?: string): Promise<unknown>;
}

export interface Probed {
  verdicts: Verdict[];
  /** False after an error that may pass, such as a lack of memory, or if the device was busy. */
  lasting: boolean;
  /** Whether a prober crashed or hung. That may be the kernel's doing, or that of a machine which was short of something. */
  lost: boolean;
}

/** Runs each probe for at most `seconds`. A kernel that fails is not tried again, and the rest get a new process. */
export async function runProbes(probes: Probe[], start: () => Prober, seconds: number): Promise<Probed> {
  const probed: Probed = { verdicts: [], lasting: true, lost: false };
  let prober: Prober | undefined;
  for (const probe of probes) {
    const { kernel, tokens } = probe;
    if (isFaulty(kernel, probed.verdicts)) continue;
    prober ??= start();
    const timer = setTimeout(() => prober?.kill(`it took more than ${seconds} s`), 1000 * seconds);
    try {
      const finding = await prober.compare(probe);
      if (finding) probed.verdicts.push({ kernel, tokens, ...finding });
      if (finding?.busy) probed.lasting = false;
    } catch (error) {
      probed.verdicts.push({ kernel, tokens, fault: `its trial failed: ${messageOf(error)}` });
      if (error instanceof ChildLost) probed.lost = true;
      else probed.lasting = false;
      await prober.kill();
      prober = undefined;
    } finally {
      clearTimeout(timer);
    }
  }
  await prober?.kill();
  return probed;
}
