import { basename } from "node:path";
import { Child } from "../../common/ipc/child.ts";
import { sendToParent } from "../../common/ipc/parent.ts";
import type { ProbeCalls } from "../../common/protocol/kernels.ts";
import type { FromWorker, LoadSpec, Target } from "../../common/protocol/worker.ts";
import { messageOf } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import { selfCommand } from "../../common/support/self.ts";
import { readGguf } from "../../models/gguf/read.ts";
import type { NativeDevice } from "../../runtime/core/core.ts";
import { driverSwitches } from "../../runtime/driver-cache.ts";
import { Kernels } from "../../runtime/kernels/kernels.ts";
import { ALL_KERNELS, NO_KERNELS, type Selection } from "../../runtime/kernels/selection.ts";
import { type OpenDevices, openDevices } from "../../runtime/open-devices.ts";
import { probesFor } from "../../runtime/probes/kernels/probes.ts";
import { readKernelRecord, writeKernelRecord } from "../../runtime/probes/kernels/records.ts";
import { type Prober, runProbes } from "../../runtime/probes/kernels/run-probes.ts";
import { KERNEL_NAMES, selectionOf, type Verdict } from "../../runtime/probes/kernels/verdicts.ts";
import { selectCpuKernels } from "./cpu-kernels.ts";

/** A probe takes a few seconds, most of them the driver's compiler's. */
const PROBE_SECONDS = 120;

export interface SelectedDevices extends OpenDevices {
  /** For each device that can run our kernels, those that it uses. One that has not been probed has `undefined`. */
  kernels: (Selection | undefined)[];
  cpuKernels: boolean;
}

/** Opens a spec's devices, and has each use the kernels that suit it. With `stored`, it probes none to find those. */
export async function openWithKernels(spec: LoadSpec, source: "stored" | "probed"): Promise<SelectedDevices> {
  const { target, settings } = spec;
  const devices = openDevices(target, settings.rpc, settings.split);
  const selected: SelectedDevices = { ...devices, kernels: [], cpuKernels: false };
  if (!target.runtime.manifest.capabilities.includes("kernels")) return selected;

  const kernels = new Kernels(devices.core.folder);
  selected.cpuKernels = selectCpuKernels(kernels, settings.kernels, warn);
  for (const device of devices.offload.filter(({ name }) => kernels.select(name, NO_KERNELS))) {
    const selection =
      settings.kernels === "auto"
        ? await earnedSelection(spec, device, devices.driver, source)
        : { on: ALL_KERNELS, off: NO_KERNELS }[settings.kernels];
    kernels.select(device.name, selection ?? NO_KERNELS);
    selected.kernels.push(selection);
  }
  return selected;
}

async function earnedSelection(
  { target, settings, model }: LoadSpec,
  device: NativeDevice,
  driver: string,
  source: "stored" | "probed",
): Promise<Selection | undefined> {
  const drafters = "path" in settings.draft && settings.draft.path ? [await readGguf(settings.draft.path)] : [];
  const probes = probesFor(await readGguf(settings.path), drafters, settings);
  const runtime = target.runtime.manifest.hash;
  const { name, description } = device;
  const key = contentKey(runtime, driver, description, JSON.stringify([driverSwitches(), probes]));

  const stored = await readKernelRecord(key);
  let verdicts = stored?.tentative && source === "probed" ? undefined : stored?.verdicts;
  if (!verdicts) {
    if (source === "stored") return undefined;
    const probed = await runProbes(probes, () => startProber(target, device), PROBE_SECONDS);
    verdicts = probed.verdicts;
    const about = { device: name, description, model: basename(model.path), runtime, date: new Date().toISOString() };
    if (probed.lasting) {
      const tentative = (probed.lost && !stored) || undefined;
      await writeKernelRecord(key, { format: 1, ...about, verdicts, tentative }).catch((error) =>
        warn(`the kernels will be tried again at the next start, since the result cannot be kept: ${messageOf(error)}`),
      );
    } else {
      warn(`${name} was busy or failed while its kernels were tried, so they will be tried again at the next start`);
    }
  }
  if (source === "probed") warnOfFaults(name, verdicts);
  return selectionOf(verdicts);
}

function startProber(target: Target, device: NativeDevice): Prober {
  const child = new Child(selfCommand("__probe"));
  const calls = child.connect<ProbeCalls>();
  return { compare: (probe) => calls.call("compare", { target, device, probe }), kill: (cause) => child.kill(cause) };
}

function warnOfFaults(device: string, verdicts: Verdict[]): void {
  for (const { kernel, fault } of verdicts) {
    if (fault) warn(`${device} uses llama.cpp's kernel in place of engine's ${KERNEL_NAMES[kernel]}, since ${fault}`);
  }
}

function warn(message: string): void {
  sendToParent([{ type: "warning", message } satisfies FromWorker]);
}
