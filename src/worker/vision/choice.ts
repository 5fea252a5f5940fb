import { basename } from "node:path";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { UserError } from "../../common/support/errors.ts";
import { threadCount } from "../../common/system/cores.ts";
import { readGguf } from "../../models/gguf/read.ts";
import type { Model } from "../../runtime/core/model.ts";
import { NativeError } from "../../runtime/library.ts";
import type { MemoryUse } from "../../runtime/memory/memory.ts";
import type { OpenDevices } from "../../runtime/open-devices.ts";
import { Projector, type ProjectorOptions } from "../../runtime/vision/projector.ts";

/** The projector of a spec, and what it asks of the memory and the context. */
export interface ProjectorChoice {
  options: ProjectorOptions;
  uses: MemoryUse[];
  /** The cells that one batch must hold. */
  wholeCells: number;
  sees: boolean;
  hears: boolean;
}

/** A projector of fixed size does not state its cells. These are Gemma 3's, the only one that needs them whole. */
const FIXED_CELLS = 256;

/** Reads the header of a spec's projector, if it has one. */
export async function chooseProjector(
  { settings, target }: LoadSpec,
  devices: OpenDevices,
): Promise<ProjectorChoice | undefined> {
  if (settings.task !== "generate" || !settings.projector) return undefined;
  const { path, offload } = settings.projector;
  const { manifest, folder } = target.runtime;
  if (!manifest.capabilities.includes("vision")) {
    throw new UserError(`the runtime ${manifest.name} cannot see images: leave out --mmproj`);
  }
  const { metadata } = await readGguf(path);
  const sees = metadata.boolean("clip.has_vision_encoder") ?? false;
  const hears = metadata.boolean("clip.has_audio_encoder") ?? false;
  if (!sees && !hears) {
    throw new UserError(`${basename(path)} is not a vision projector: give --mmproj the model's mmproj file`);
  }

  const { name } = devices.main;
  const device = offload && devices.offload.some((each) => each.name === name) ? name : undefined;
  const options = { path, device, threads: threadCount(settings), flashAttention: settings.flashAttention };
  const { bytes, whole, mostCells } = Projector.inspect(folder, options);
  return {
    options,
    sees,
    hears,
    uses: Object.entries(bytes).map(([device, weights]) => ({ device, weights, kv: 0, scratch: 0 })),
    wholeCells: whole ? Math.max(mostCells, FIXED_CELLS) : 0,
  };
}

export function loadProjector({ options }: ProjectorChoice, model: Model): Projector {
  try {
    return Projector.load(model, options);
  } catch (error) {
    throw error instanceof NativeError
      ? new UserError(`${error.message}: use the projector made for this model`)
      : error;
  }
}
