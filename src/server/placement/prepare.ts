import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { log } from "../../common/support/log.ts";
import type { MemoryPlan } from "../../models/fit.ts";
import { lacksSplitMode, requiredSettings, whyNoExpertCache } from "../../models/load-settings.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { requireNodes } from "../../runtime/node/reach.ts";
import { chooseTargets } from "../routing/targets.ts";
import { askWorker, UnknownArchitecture } from "../supervisor/process.ts";

/**
 * Checks that a target can run a spec, and estimates its memory if its runtime cannot. Throws `DeviceAbsent` if an added
 * runtime would run a rotated file unrotated, or if the target cannot have the expert cache that is asked for. On the
 * built-in runtime it starts no process.
 */
export async function prepareSpec(spec: LoadSpec): Promise<LoadSpec> {
  const { target, settings, model } = spec;
  const { manifest, traits } = target.runtime;
  const refusal = settings.expertCache && model.experts > 0 && whyNoExpertCache(spec);
  if (refusal) throw new DeviceAbsent(refusal);
  await requireNodes(settings.rpc);
  if (lacksSplitMode(target.profile, settings)) {
    log.warn(`--split-mode ${settings.split?.mode} is not available on ${target.profile.name}: splitting by layers`);
  }
  if (model.hadamardStamp !== undefined && manifest.name !== BUILT_IN) {
    // A fork may rotate inside its own backend, which the layers on a node never pass through.
    if (settings.rpc.length > 0 && !traits.readsStamp) {
      throw new DeviceAbsent(`only the ${BUILT_IN} runtime splits a Hadamard-rotated file over nodes`);
    }
    await (await import("../probes/rotation-probe.ts")).requireRotation(spec);
  }
  return manifest.capabilities.includes("memory") ? spec : { ...spec, memory: await builtInEstimate(spec) };
}

/** The built-in runtime's estimate, on Vulkan if it can. There is none if it does not know the model. */
async function builtInEstimate(spec: LoadSpec): Promise<MemoryPlan | undefined> {
  const { target, model } = spec;
  const given = requiredSettings(spec);
  const devices = target.profile.library ? ["vulkan", "cpu"] : ["cpu"];
  const resident = { lazy: false, expertCache: 0 };
  for (const device of devices) {
    // The built-in runtime knows none of the added one's devices by name.
    const buffer = device === "cpu" ? "=CPU" : "=Vulkan0";
    const tensorOverrides = given.tensorOverrides.map((each) => each.replace(/=(?!CPU$)[^=]*$/, buffer));
    const settings = { ...given, device, runtime: BUILT_IN, rpc: [], split: undefined, tensorOverrides, ...resident };
    try {
      const [standIn] = await chooseTargets(settings);
      if (!standIn) continue;
      const { mostCells, batchSize, usesOneHeap } = target.profile;
      const profile = { ...standIn.profile, mostCells, batchSize, usesOneHeap, longBatchSizes: undefined };
      return (await askWorker(standIn, "plan", { target: { ...standIn, profile }, settings, model })).memory;
    } catch (error) {
      if (error instanceof UnknownArchitecture) break;
      if (!(error instanceof DeviceAbsent)) throw error;
    }
  }
  return undefined;
}
