import { ChildLost } from "../../../common/ipc/calls.ts";
import { within } from "../../../common/ipc/restartable.ts";
import { messageOf } from "../../../common/support/errors.ts";
import type { Verdict } from "../verdict.ts";
import {
  type DeviceLimits,
  type Finding,
  isFaulty,
  KERNEL_NAMES,
  type KernelEvidence,
  type Measurement,
} from "./measurements.ts";
import type { Probe } from "./probe.ts";

/** One unsteady timing among dozens happens on an idle GPU too, so a device counts as busy only after this many. */
const TIMINGS = 3;

/** A process that compares kernels. Once it has been killed or has crashed, a call fails with `ChildLost`. */
export interface Prober {
  compare(probe: Probe): Promise<Finding | undefined>;
  limits(): Promise<DeviceLimits>;
  kill(cause?: string): Promise<unknown>;
}

export interface Probers {
  start(): Prober;
  /** How many may check kernels side by side. A check's time is mostly the driver's compiler, on one core. */
  count: number;
  /** The limit on one probe's time. */
  seconds: number;
}

/** One call of a prober. `part` replaces the probe's lists of operations, to leave one check or only the timed ones. */
interface Task {
  probe: Probe;
  part: Partial<Pick<Probe, "checks" | "timed">>;
}

/**
 * Runs the probes' checks, and then times their operations one after another. A kernel that fails is not tried again,
 * and the rest get a new process. A crash or a hang may be due to the machine, so it is conclusive only if the
 * `earlier` run had one too.
 */
export async function runProbes(
  probes: Probe[],
  probers: Probers,
  earlier?: KernelEvidence,
): Promise<Verdict<KernelEvidence>> {
  const trials = new Trials(probers, earlier?.lost ?? false);
  const unchecked = probes.flatMap(checksOf);
  await Promise.all(Array.from({ length: probers.count }, () => trials.run(unchecked)));
  const timed = probes.filter((probe) => probe.timed.length > 0 && trials.results.has(probe));
  const limits = timed.length > 0 ? await limitsIfMeasurable(probers) : undefined;
  await trials.run(timed.map((probe) => ({ probe, part: { checks: [] } })));

  const measurements = probes.flatMap((probe) => trials.results.get(probe) ?? []);
  const evidence = { measurements, lost: trials.lost, limits };
  if (trials.doubt) return { result: "inconclusive", why: trials.doubt, evidence };
  const faulty = new Set(measurements.filter(({ fault }) => fault).map(({ kernel }) => KERNEL_NAMES[kernel]));
  if (faulty.size === 0) return { result: "pass", evidence };
  return { result: "fail", why: `${[...faulty].join(" and ")} cannot be used`, evidence };
}

/** Each check is a task of its own, so that the probers finish together although one probe has many more than another. */
function checksOf(probe: Probe): Task[] {
  const groups = probe.checks.length > 0 ? probe.checks.map((check) => [check]) : [[]];
  return groups.map((checks) => ({ probe, part: { checks, timed: [] } }));
}

/** The limits only go into reports, so a device that cannot measure them loses no kernel. */
async function limitsIfMeasurable({ start, seconds }: Probers): Promise<DeviceLimits> {
  const prober = start();
  const limits = await within(prober, { seconds }, prober.limits()).catch(() => ({}));
  await prober.kill();
  return limits;
}

class Trials {
  readonly results = new Map<Probe, Measurement>();
  lost = false;
  /** Why the results may not hold at the next start. */
  doubt: string | undefined;

  constructor(
    private readonly probers: Probers,
    private readonly lostBefore: boolean,
  ) {}

  /** Takes tasks from `queue` until it is empty. */
  async run(queue: Task[]): Promise<void> {
    let prober: Prober | undefined;
    for (let task = queue.shift(); task; task = queue.shift()) {
      const { probe, part } = task;
      const { ours, theirs, variants, needsMatrices, checks, timed, ...candidate } = probe;
      if (isFaulty(probe.kernel, [...this.results.values()])) continue;
      prober ??= this.probers.start();
      try {
        const finding = await this.measure(prober, { ...probe, ...part }, this.doubt ? 1 : TIMINGS);
        // Another prober may have found a fault in the same probe meanwhile.
        if (finding && !this.results.get(probe)?.fault) this.results.set(probe, { ...candidate, ...finding });
        if (finding?.busy) this.doubt ??= "the device was busy";
      } catch (error) {
        this.results.set(probe, { ...candidate, fault: `its trial failed: ${messageOf(error)}` });
        this.lost ||= error instanceof ChildLost;
        const repeated = error instanceof ChildLost && this.lostBefore;
        if (!repeated) this.doubt ??= `${KERNEL_NAMES[probe.kernel]} failed in a way that may pass`;
        await prober.kill();
        prober = undefined;
      }
    }
    await prober?.kill();
  }

  private async measure(prober: Prober, probe: Probe, tries: number): Promise<Finding | undefined> {
    const finding = await within(prober, { seconds: this.probers.seconds }, prober.compare(probe));
    return finding?.busy && tries > 1 ? this.measure(prober, probe, tries - 1) : finding;
  }
}
