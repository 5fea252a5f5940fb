import { basename } from "node:path";
import type { ShapeProfile } from "../../common/inference/profile.ts";
import { companionPaths } from "../../common/inference/settings.ts";
import type { WarmProgress } from "../../common/inference/shapes.ts";
import {
  padded,
  parseShape,
  type Reach,
  type Shape,
  shapeId,
  shapeSet,
  within,
} from "../../common/inference/shapes.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { contentKey } from "../../common/support/hash.ts";
import { MiB } from "../../common/support/units.ts";
import { hostMemory } from "../../common/system/memory.ts";
import { readFacts } from "../../models/facts.ts";
import type { ContextOptions } from "../../runtime/core/context.ts";
import { driverSwitches } from "../../runtime/driver-cache.ts";
import type { SelectedDevices } from "../load/select-kernels.ts";
import { sequencesPerBatch } from "../load/sizing.ts";
import { Manifest } from "./manifest.ts";
import { costedShapes, STEP_COSTS } from "./step-costs.ts";

/**
 * Where compiled kernels stay in memory, a warm-up may fill this fraction of the free RAM. The rest is for the kernels
 * that requests compile later.
 */
const RAM_SHARE = 0.5;

/** What there is to warm for a spec, and the record of what is warm already. */
export interface WarmPlan {
  profile: ShapeProfile;
  reach: Reach;
  shapes: Shape[];
  /** The parts with kernels of their own, which are warmed by running each once. */
  parts: ("projector" | "drafter")[];
  /** The shapes to time once all is warm. */
  costed: Shape[];
  manifest: Manifest;
  /** Whether compiled kernels end with this process. */
  inMemoryOnly: boolean;
}

/** Plans a warm-up without loading any weights. There is no plan if no device compiles anything. */
export async function planWarmUp(
  spec: LoadSpec,
  devices: SelectedDevices,
  options: ContextOptions,
): Promise<WarmPlan | undefined> {
  const { target, settings, warmUp = {} } = spec;
  // Batches are cut to exact sizes only for this machine's device, so a node that needs that cannot be warmed.
  const onNode = [...devices.onNodes.values()].find((node) => node?.shapes?.kind === "classes");
  const profile = target.profile.shapes ?? onNode?.shapes;
  if (!profile) return undefined;

  const generates = settings.task === "generate";
  const batchSize = generates ? options.batchSize : Math.min(options.batchSize, target.profile.batchSize);
  // A deep shape is warmed by sharing the cells of a filler prompt in another slot, which only a unified pool allows.
  const cells =
    generates && options.unifiedKv
      ? padded(options.cells)
      : Math.min(batchSize, options.cells / (generates ? options.slots : 1));
  const drafts = generates && settings.draft.kind !== "none";
  const sequences = Math.min(generates ? settings.parallel : options.slots, sequencesPerBatch(target.profile));
  const reach = { batchSize, cells, sequences, draftRows: drafts ? (options.outputs ?? 0) : 0 };

  const about = { model: settings.path, device: devices.main.description };
  const manifest = await Manifest.open(await keyOf(spec, devices, options), about, () => devices.caches.bytes());
  const inMemoryOnly = profile.uncachedMebibytes !== undefined && !target.runtime.traits.keepsKernels;
  // If the backend's cache folder is empty, no kernel is compiled, whatever the manifest says.
  if (inMemoryOnly || (profile.uncachedMebibytes && devices.caches.bytes() === 0)) manifest.warm.clear();
  const most = inMemoryOnly
    ? Math.floor((RAM_SHARE * hostMemory().available) / MiB / (profile.uncachedMebibytes ?? 1))
    : Infinity;
  const wanted = warmUp.shapes ?? [...shapeSet(profile, reach), ...[...manifest.met].flatMap(parseShape)];
  const bound = { ...reach, cells: Math.min(cells, padded(warmUp.maxPrompt ?? Infinity)) };
  const distinct = new Map(wanted.filter((shape) => within(shape, bound)).map((shape) => [shapeId(shape), shape]));
  const shapes = [...distinct.values()];
  // If memory has room for only some shapes, the shallow ones are kept, since every prompt passes through them.
  if (shapes.length > most) shapes.sort((a, b) => a.depth - b.depth).splice(most);
  const parts = [
    ...(settings.projector?.offload ? (["projector"] as const) : []),
    ...(drafts && settings.draft.kind !== "ngram" ? (["drafter"] as const) : []),
  ];
  const costed = drafts && !warmUp.shapes ? costedShapes(shapes) : [];
  return { profile, reach, shapes, parts: warmUp.shapes ? [] : parts, costed, manifest, inMemoryOnly };
}

/** How much of a plan is warm. */
export function warmthOf(plan: WarmPlan | undefined): WarmProgress {
  const ids = plan ? [...plan.shapes.map(shapeId), ...plan.parts, ...(plan.costed.length > 0 ? [STEP_COSTS] : [])] : [];
  return {
    shapes: ids.length,
    skipped: ids.filter((id) => plan?.manifest.warm.has(id)).length,
    compiled: 0,
    ...(plan?.inMemoryOnly && { inMemoryOnly: true }),
  };
}

async function keyOf(
  { target, settings, model }: LoadSpec,
  devices: SelectedDevices,
  options: ContextOptions,
): Promise<string> {
  const { gpuLayers, tensorOverrides } = settings;
  const others = companionPaths(settings);
  const geometries = await Promise.all(others.map(async (path) => path && (await readFacts(path)).geometryKey));
  const { flashAttention, cacheTypeK, cacheTypeV, unifiedKv, pooling, rollback, rope } = options;
  return contentKey(
    target.runtime.manifest.hash,
    devices.driver,
    devices.caches.generation,
    // NVIDIA keeps a cache for each name of executable.
    basename(process.execPath),
    JSON.stringify([devices.main, ...devices.offload].map(({ description }) => description)),
    JSON.stringify([model.geometryKey, geometries, gpuLayers, tensorOverrides, driverSwitches()]),
    JSON.stringify([flashAttention, cacheTypeK, cacheTypeV, unifiedKv, pooling, rollback, rope]),
    ...[...devices.onNodes.values()].map((node) => JSON.stringify([node?.site, node?.cacheGeneration])),
    ...devices.kernels.map((selection) => JSON.stringify(selection ?? "not probed")),
  );
}
