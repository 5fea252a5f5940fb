import { availableParallelism } from "node:os";
import { basename } from "node:path";
import { sendToParent } from "../../common/ipc/parent.ts";
import type { LoadSpec, Target } from "../../common/protocol/load.ts";
import type { FromWorker } from "../../common/protocol/worker.ts";
import { readGguf } from "../../models/gguf/read.ts";
import type { NativeDevice } from "../../runtime/core/core.ts";
import { Kernels } from "../../runtime/kernels/kernels.ts";
import { ALL_KERNELS, NO_KERNELS, type Selection } from "../../runtime/kernels/selection.ts";
import { type OpenDevices, openDevices } from "../../runtime/open-devices.ts";
import { isTimed } from "../../runtime/probes/kernels/compare.ts";
import {
  cheapestChunk,
  KERNEL_NAMES,
  KernelEvidence,
  type Measurement,
  selectionOf,
} from "../../runtime/probes/kernels/measurements.ts";
import type { Effort } from "../../runtime/probes/kernels/probe.ts";
import { probesFor } from "../../runtime/probes/kernels/probes.ts";
import { type Prober, runProbes } from "../../runtime/probes/kernels/run-probes.ts";
import { PROBER_SECONDS, startProber } from "../../runtime/probes/prober.ts";
import { siteOf } from "../../runtime/probes/site.ts";
import { recall, verdictOn } from "../../runtime/probes/store.ts";
import type { Key } from "../../runtime/probes/verdict.ts";
import { selectCpuKernels } from "./cpu-kernels.ts";

/** Each prober takes a few hundred megabytes of RAM and of the device's memory. */
const MOST_PROBERS = 8;

export interface SelectedDevices extends OpenDevices {
  /** For each device that can run our kernels, those that it uses. One that has not been probed has `undefined`. */
  kernels: (Selection | undefined)[];
  cpuKernels: boolean;
  /** The length at which a prompt's chunk costs least, if `engine warm` has measured that. */
  chunk?: number;
}

/**
 * Opens a spec's devices, and has each use those of our kernels that suit it. With `stored`, a GPU's kernels are not
 * probed: only a verdict from an earlier start is used.
 */
export async function openWithKernels(spec: LoadSpec, source: "stored" | "probed"): Promise<SelectedDevices> {
  const { target, settings } = spec;
  const devices = openDevices(target, settings.rpc, settings.split);
  const selected: SelectedDevices = { ...devices, kernels: [], cpuKernels: false };
  if (!target.runtime.manifest.capabilities.includes("kernels")) return selected;

  const kernels = new Kernels(devices.core.folder);
  const cpu = devices.core.devices().find(({ kind }) => kind === "cpu") ?? devices.main;
  selected.cpuKernels = await selectCpuKernels(kernels, settings.kernels, siteOf(target, "", cpu), warn);
  for (const device of devices.offload.filter(({ name }) => kernels.select(name, NO_KERNELS))) {
    const mode = settings.kernels;
    const measurements = mode === "auto" ? await measurementsOn(device, spec, devices.driver, source) : undefined;
    const selection = { auto: measurements && selectionOf(measurements), on: ALL_KERNELS, off: NO_KERNELS }[mode];
    selected.chunk ??= measurements && cheapestChunk(measurements);
    kernels.select(device.name, selection ?? NO_KERNELS);
    selected.kernels.push(selection);
  }
  return selected;
}

/**
 * What is known of our kernels on a device. If `engine warm` has timed them for this model, its stored results are used.
 * Otherwise `engine warm` times them now, and any other load only checks that they are right.
 */
async function measurementsOn(
  device: NativeDevice,
  { target, settings, model, warmUp }: LoadSpec,
  driver: string,
  source: "stored" | "probed",
): Promise<Measurement[] | undefined> {
  const gguf = await readGguf(settings.path);
  const drafters = "path" in settings.draft && settings.draft.path ? [await readGguf(settings.draft.path)] : [];
  const keyFor = (effort: Effort) =>
    ({
      probe: "kernels",
      site: siteOf(target, driver, device),
      kind: probesFor(gguf, drafters, settings, effort),
      model: basename(model.path),
      evidence: KernelEvidence,
    }) satisfies Key<typeof KernelEvidence>;
  const tuned = keyFor("tune");
  const conclusive = (key: typeof tuned) => {
    const verdict = recall(key);
    return verdict?.result === "inconclusive" ? undefined : verdict;
  };
  const tunedVerdict = conclusive(tuned);
  const key = tunedVerdict || (warmUp?.tune && isTimed(device)) ? tuned : keyFor("check");
  if (source === "stored") return (tunedVerdict ?? conclusive(key))?.evidence.measurements;

  const count = Math.min(Math.ceil(availableParallelism() / 2), MOST_PROBERS);
  const probers = { start: () => proberOn(target, device.name), count, seconds: PROBER_SECONDS };
  const { evidence } = await verdictOn(key, (earlier) => runProbes(key.kind, probers, earlier?.evidence), warn);
  for (const { kernel, fault } of evidence.measurements) {
    if (!fault) continue;
    warn(`${device.name} uses llama.cpp's kernel in place of engine's ${KERNEL_NAMES[kernel]}, since ${fault}`);
  }
  return evidence.measurements;
}

function proberOn(target: Target, device: string): Prober {
  const { calls, kill } = startProber(target);
  return {
    compare: (probe) => calls.call("compare", { target, device, probe }),
    limits: () => calls.call("limits", { target, device }),
    kill,
  };
}

function warn(message: string): void {
  sendToParent([{ type: "warning", message } satisfies FromWorker]);
}
