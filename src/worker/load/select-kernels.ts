import { availableParallelism } from "node:os";
import { basename } from "node:path";
import pRetry from "p-retry";
import { sendToParent } from "../../common/ipc/parent.ts";
import type { LoadSpec, Target } from "../../common/protocol/load.ts";
import type { FromWorker } from "../../common/protocol/worker.ts";
import { readGguf } from "../../models/gguf/read.ts";
import type { NativeDevice } from "../../runtime/core/core.ts";
import { Kernels } from "../../runtime/kernels/kernels.ts";
import { ALL_KERNELS, NO_KERNELS, type Selection } from "../../runtime/kernels/selection.ts";
import type { NodeDevice } from "../../runtime/node/description.ts";
import { requireNodes } from "../../runtime/node/reach.ts";
import { type OpenDevices, openDevices } from "../../runtime/open-devices.ts";
import { selectCpuKernels } from "../../runtime/probes/cpu-kernels.ts";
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
import type { Key, Site } from "../../runtime/probes/verdict.ts";

/** Whether only stored verdicts count, or a missing one is probed for. */
type Source = "stored" | "probed";

interface Subject {
  device: NativeDevice;
  site: Site;
  isOnNode: boolean;
}

/** It has no selection while the device has yet to be probed. */
interface Choice {
  selection?: Selection;
  chunk?: number;
}

/** Each prober takes a few hundred megabytes of RAM and of the device's memory. */
const MOST_PROBERS = 8;

/** Waits about 8 s for a node to start its process again. */
const NODE_RESTART = { retries: 5, minTimeout: 250 };

export interface SelectedDevices extends OpenDevices {
  /** For each device of `offload`, those of our kernels that it uses. One that has not been probed has `undefined`. */
  kernels: (Selection | undefined)[];
  cpuKernels: boolean;
  /** The length at which a prompt's chunk costs least, if `engine warm` has measured that. */
  chunk?: number;
}

/**
 * Opens a spec's devices, and has each use those of our kernels that suit it. With `stored`, a GPU's kernels are not
 * probed: only a verdict from an earlier start is used.
 */
export async function openWithKernels(spec: LoadSpec, source: Source): Promise<SelectedDevices> {
  const { target, settings } = spec;
  const devices = openDevices(target, settings.rpc, settings.split);
  const selected: SelectedDevices = { ...devices, kernels: [], cpuKernels: false };
  if (!target.runtime.manifest.capabilities.includes("kernels")) return selected;

  const kernels = new Kernels(devices.core.folder);
  const cpu = devices.core.devices().find(({ kind }) => kind === "cpu") ?? devices.main;
  selected.cpuKernels = await selectCpuKernels(kernels, settings.kernels, siteOf(target, "", cpu), warn);
  // `offload` lists this machine's devices after the nodes'. They are probed first, so that a node with the same GPU and
  // driver can reuse their verdict.
  for (const device of devices.offload.toReversed()) {
    const { selection, chunk } = await choiceFor(device, kernels, spec, devices, source);
    selected.chunk = chunk ?? selected.chunk;
    selected.kernels.unshift(selection);
  }
  return selected;
}

/** Selects a device's kernels, and returns which they are. */
async function choiceFor(
  device: NativeDevice,
  kernels: Kernels,
  spec: LoadSpec,
  { onNodes, driver }: OpenDevices,
  source: Source,
): Promise<Choice> {
  const choice = onNodes.has(device.name)
    ? await choiceOnNode(device, onNodes.get(device.name), spec, source)
    : kernels.select(device.name, NO_KERNELS) &&
      (await choiceByMode({ device, site: siteOf(spec.target, driver, device), isOnNode: false }, spec, source));
  if (!choice) return { selection: NO_KERNELS };
  kernels.select(device.name, choice.selection ?? NO_KERNELS);
  return choice;
}

/** Nothing if the node cannot run our kernels. It may already know how they do on its device. */
async function choiceOnNode(
  device: NativeDevice,
  node: NodeDevice | undefined,
  spec: LoadSpec,
  source: Source,
): Promise<Choice | undefined> {
  const mode = spec.settings.kernels;
  if (!node && mode !== "off" && source === "probed") {
    warn(
      `${device.name} uses none of engine's kernels, since the node ${device.description} runs another version or runtime`,
    );
  }
  if (!node || node.kernels === "none") return undefined;
  if (mode === "auto" && node.kernels !== "unprobed")
    return { selection: node.kernels === "pass" ? ALL_KERNELS : NO_KERNELS };
  return choiceByMode({ device, site: node.site, isOnNode: true }, spec, source);
}

async function choiceByMode(subject: Subject, spec: LoadSpec, source: Source): Promise<Choice> {
  const mode = spec.settings.kernels;
  if (mode !== "auto") return { selection: mode === "on" ? ALL_KERNELS : NO_KERNELS };
  const measurements = await measurementsOn(subject, spec, source);
  return measurements ? { selection: selectionOf(measurements), chunk: cheapestChunk(measurements) } : {};
}

/**
 * What is known of our kernels on a device. If `engine warm` has timed them for this model, its stored results are used.
 * Otherwise `engine warm` times them now, and any other load only checks that they are right. A node's are never
 * timed, since the network's delay would be counted with them.
 */
async function measurementsOn(
  { device, site, isOnNode }: Subject,
  { target, settings, model, warmUp }: LoadSpec,
  source: Source,
): Promise<Measurement[] | undefined> {
  const gguf = await readGguf(settings.path);
  const drafters = "path" in settings.draft && settings.draft.path ? [await readGguf(settings.draft.path)] : [];
  const keyFor = (effort: Effort) =>
    ({
      probe: "kernels",
      site,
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
  const key = tunedVerdict || (warmUp?.tune && isTimed(device) && !isOnNode) ? tuned : keyFor("check");
  if (source === "stored") return (tunedVerdict ?? conclusive(key))?.evidence.measurements;

  // A node takes one connection at a time.
  const count = isOnNode ? 1 : Math.min(Math.ceil(availableParallelism() / 2), MOST_PROBERS);
  const probers = {
    start: () => proberOn(target, device.name, isOnNode ? settings.rpc : []),
    count,
    seconds: PROBER_SECONDS,
  };
  const { evidence } = await verdictOn(key, (earlier) => runProbes(key.kind, probers, earlier?.evidence), warn);
  for (const { kernel, fault } of evidence.measurements) {
    if (!fault) continue;
    warn(`${device.name} uses llama.cpp's kernel in place of engine's ${KERNEL_NAMES[kernel]}, since ${fault}`);
  }
  return evidence.measurements;
}

function proberOn(target: Target, device: string, nodes: string[]): Prober {
  const { calls, kill } = startProber(target);
  return {
    compare: (probe) => calls.call("compare", { target, nodes, device, probe }),
    limits: () => calls.call("limits", { target, device }),
    async kill(cause) {
      await kill(cause);
      // A kernel that crashes ends the node's process. Until that is back, the other kernels' probes would fail too.
      await pRetry(() => requireNodes(nodes), NODE_RESTART).catch(() => {});
    },
  };
}

function warn(message: string): void {
  sendToParent([{ type: "warning", message } satisfies FromWorker]);
}
