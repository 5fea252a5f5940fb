import type { LoadSpec } from "../../common/protocol/worker.ts";
import type { OpenDevices } from "../../runtime/open-devices.ts";

/**
 * The spec with its device's long micro-batch, if no flag has chosen and that is likely to pay. A mixture reads all its
 * experts for each chunk, and a graphics card has more compute units than a short chunk can fill.
 */
export function withLongChunks(spec: LoadSpec, { main }: OpenDevices): LoadSpec | undefined {
  const { settings, target, model } = spec;
  const microBatchSize = target.profile.longBatchSize;
  if (!microBatchSize || settings.microBatchSize !== undefined || settings.task !== "generate") return undefined;
  if (settings.prefill || settings.rpc.length > 0 || target.runtime.traits.attention !== "paged") return undefined;
  return model.experts > 0 || main.kind === "gpu" ? { ...spec, settings: { ...settings, microBatchSize } } : undefined;
}
