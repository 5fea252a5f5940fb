import type { DeviceProfile } from "../../common/inference/profile.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadSpec } from "../../common/protocol/worker.ts";
import { log } from "../../common/support/log.ts";
import type { MemoryPlan } from "../../models/fit.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { settingsOn } from "../routing/requirements.ts";
import { chooseTargets, routedModel } from "../routing/targets.ts";
import { requireNodes } from "../supervisor/nodes.ts";
import { askWorker, UnknownArchitecture } from "../supervisor/process.ts";

/**
 * Fits a spec to its target. Throws `DeviceAbsent` if an added runtime would run a rotated file unrotated. On the
 * built-in runtime it starts no process.
 */
export async function prepareSpec(given: LoadSpec): Promise<LoadSpec> {
  const { profile, runtime } = given.target;
  await requireNodes(given.settings.rpc);
  const model = await routedModel(given.settings, given.model);
  const settings = withSplitMode(profile, settingsOn(profile, given.settings, model));
  // Our paged attention needs no shares, and a device that compiles kernels can be warmed at depth only in one pool.
  if (runtime.traits.attention === "paged" || profile.shapes) settings.divideContext = false;
  const spec = { ...given, settings };
  if (runtime.manifest.name === BUILT_IN) return spec;

  if (model.rotated && spec.settings.rpc.length > 0) {
    // A fork may rotate inside its own backend, which the layers on a node never pass through.
    throw new DeviceAbsent(`only the ${BUILT_IN} runtime splits a Hadamard-rotated file over nodes`);
  }
  if (model.rotated) await (await import("../probes/rotation-probe.ts")).requireRotation(spec);
  const memory = runtime.manifest.capabilities.includes("memory") ? undefined : await builtInEstimate(spec);
  return memory ? { ...spec, memory, settings: { ...spec.settings, contextSize: memory.contextSize } } : spec;
}

/** On the same GPU, where the built-in runtime has one too. Nothing if it does not know the model. */
async function builtInEstimate({ target, settings: given, model }: LoadSpec): Promise<MemoryPlan | undefined> {
  const devices = target.profile.library ? ["vulkan", "cpu"] : ["cpu"];
  for (const device of devices) {
    // The built-in runtime knows none of the added one's devices by name.
    const buffer = device === "cpu" ? "=CPU" : "=Vulkan0";
    const tensorOverrides = given.tensorOverrides.map((each) => each.replace(/=(?!CPU$)[^=]*$/, buffer));
    const settings = { ...given, device, runtime: BUILT_IN, rpc: [], lazy: false, split: undefined, tensorOverrides };
    try {
      const [standIn] = await chooseTargets(settings);
      if (!standIn) continue;
      const { mostCells, batchSize } = target.profile;
      const profile = { ...standIn.profile, mostCells, batchSize, longBatchSize: undefined };
      return await askWorker(standIn, "estimate", { target: { ...standIn, profile }, settings, model });
    } catch (error) {
      if (error instanceof UnknownArchitecture) break;
      if (!(error instanceof DeviceAbsent)) throw error;
    }
  }
  return undefined;
}

/** Only ROCm and CUDA have buffers that are split by rows. llama.cpp's split by tensors hides them from the fit. */
function withSplitMode({ name, registry }: DeviceProfile, settings: ModelSettings): ModelSettings {
  const { split, rpc } = settings;
  const hasRows = /^(rocm|cuda)$/i.test(registry) && rpc.length === 0;
  if (split?.mode !== "tensor" && (split?.mode !== "row" || hasRows)) return settings;
  log.warn(`--split-mode ${split.mode} is not available on ${name}: splitting by layers`);
  return { ...settings, split: { ...split, mode: "layer" } };
}
