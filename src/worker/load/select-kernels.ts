import { basename } from "node:path";
import { sendToParent } from "../../common/ipc/parent.ts";
import type { LoadSpec, Target } from "../../common/protocol/load.ts";
import type { FromWorker } from "../../common/protocol/worker.ts";
import { readGguf } from "../../models/gguf/read.ts";
import type { NativeDevice } from "../../runtime/core/core.ts";
import { Kernels } from "../../runtime/kernels/kernels.ts";
import { ALL_KERNELS, NO_KERNELS, type Selection } from "../../runtime/kernels/selection.ts";
import { type OpenDevices, openDevices } from "../../runtime/open-devices.ts";
import { KERNEL_NAMES, KernelEvidence, selectionOf } from "../../runtime/probes/kernels/measurements.ts";
import { probesFor } from "../../runtime/probes/kernels/probes.ts";
import { type Prober, runProbes } from "../../runtime/probes/kernels/run-probes.ts";
import { PROBER_SECONDS, startProber } from "../../runtime/probes/prober.ts";
import { siteOf } from "../../runtime/probes/site.ts";
import { recall, verdictOn } from "../../runtime/probes/store.ts";
import type { Key } from "../../runtime/probes/verdict.ts";
import { selectCpuKernels } from "./cpu-kernels.ts";

export interface SelectedDevices extends OpenDevices {
  /** For each device that can run our kernels, those that it uses. One that has not been probed has `undefined`. */
  kernels: (Selection | undefined)[];
  cpuKernels: boolean;
}

/**
 * Opens a spec's devices, and has each use those of our kernels that suit it. With `stored`, a GPU's kernels are not
 * probed, which can take minutes: only a verdict from an earlier start is used.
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
    const selection =
      settings.kernels === "auto"
        ? await provenKernels(spec, device, devices.driver, source)
        : { on: ALL_KERNELS, off: NO_KERNELS }[settings.kernels];
    kernels.select(device.name, selection ?? NO_KERNELS);
    selected.kernels.push(selection);
  }
  return selected;
}

async function provenKernels(
  { target, settings, model }: LoadSpec,
  device: NativeDevice,
  driver: string,
  source: "stored" | "probed",
): Promise<Selection | undefined> {
  const drafters = "path" in settings.draft && settings.draft.path ? [await readGguf(settings.draft.path)] : [];
  const probes = probesFor(await readGguf(settings.path), drafters, settings);
  const key: Key<typeof KernelEvidence> = {
    probe: "kernels",
    site: siteOf(target, driver, device),
    kind: probes,
    model: basename(model.path),
    evidence: KernelEvidence,
  };
  if (source === "stored") {
    const stored = recall(key);
    return stored && stored.result !== "inconclusive" ? selectionOf(stored.evidence.measurements) : undefined;
  }

  const start = () => proberOn(target, device);
  const verdict = await verdictOn(key, (earlier) => runProbes(probes, start, PROBER_SECONDS, earlier?.evidence), warn);
  for (const { kernel, fault } of verdict.evidence.measurements) {
    if (!fault) continue;
    warn(`${device.name} uses llama.cpp's kernel in place of engine's ${KERNEL_NAMES[kernel]}, since ${fault}`);
  }
  return selectionOf(verdict.evidence.measurements);
}

function proberOn(target: Target, device: NativeDevice): Prober {
  const { calls, kill } = startProber(target);
  return { compare: (probe) => calls.call("compare", { target, device, probe }), kill };
}

function warn(message: string): void {
  sendToParent([{ type: "warning", message } satisfies FromWorker]);
}
