import { basename } from "node:path";
import type { ShapeProfile } from "../inference/profile.ts";
import { companionPaths } from "../inference/settings.ts";
import { readFacts } from "../models/facts.ts";
import type { LoadSpec } from "../protocol/worker.ts";
import type { ContextOptions } from "../runtime/core/context.ts";
import { contentKey } from "../support/hash.ts";
import { driverSwitches } from "../warmup/driver-cache.ts";
import { Manifest } from "../warmup/manifest.ts";
import { padded, parseShape, type Reach, type Shape, shapeId, shapeSet, within } from "../warmup/shapes.ts";
import { costedShapes, STEP_COSTS } from "../warmup/step-costs.ts";
import type { WarmProgress } from "../warmup/warmer.ts";
import type { SelectedDevices } from "./select-kernels.ts";
import { sequencesPerBatch } from "./sizing.ts";

/** What there is to warm for a spec, and the record of how much of it is. */
export interface WarmPlan {
  profile: ShapeProfile;
  reach: Reach;
  shapes: Shape[];
  /** The parts with kernels of their own, which are warmed by running each once. */
  parts: ("projector" | "drafter")[];
  /** The shapes to time once all is warm. */
  costed: Shape[];
  manifest: Manifest;
}

/** Needs no weights. There is no plan for a device that compiles nothing. */
export async function planWarmUp(
  spec: LoadSpec,
  devices: SelectedDevices,
  options: ContextOptions,
): Promise<WarmPlan | undefined> {
  const { target, settings, warmUp = {} } = spec;
  const profile = target.profile.shapes;
  if (!profile) return undefined;

  const generates = settings.task === "generate";
  const batchSize = generates ? options.batchSize : Math.min(options.batchSize, target.profile.batchSize);
  // Depth comes from a filler in another slot, which only a unified pool can share.
  const cells =
    generates && options.unifiedKv
      ? padded(options.cells)
      : Math.min(batchSize, options.cells / (generates ? options.slots : 1));
  const drafts = generates && settings.draft.kind !== "none";
  const sequences = Math.min(generates ? settings.parallel : options.slots, sequencesPerBatch(target.profile));
  const reach = { batchSize, cells, sequences, draftRows: drafts ? (options.outputs ?? 0) : 0 };

  const about = { model: settings.path, device: devices.main.description };
  const manifest = await Manifest.open(await keyOf(spec, devices, options), about, () => devices.caches.bytes());
  const wanted = warmUp.shapes ?? [...shapeSet(profile, reach), ...[...manifest.met].flatMap(parseShape)];
  const bound = { ...reach, cells: Math.min(cells, padded(warmUp.maxPrompt ?? Infinity)) };
  const shapes = new Map(wanted.filter((shape) => within(shape, bound)).map((shape) => [shapeId(shape), shape]));
  const parts = [
    ...(settings.projector?.offload ? (["projector"] as const) : []),
    ...(drafts && settings.draft.kind !== "ngram" ? (["drafter"] as const) : []),
  ];
  const costed = drafts && !warmUp.shapes ? costedShapes([...shapes.values()]) : [];
  return { profile, reach, shapes: [...shapes.values()], parts: warmUp.shapes ? [] : parts, costed, manifest };
}

/** How much of a plan is warm. */
export function warmthOf(plan: WarmPlan | undefined): WarmProgress {
  const ids = plan ? [...plan.shapes.map(shapeId), ...plan.parts, ...(plan.costed.length > 0 ? [STEP_COSTS] : [])] : [];
  return { shapes: ids.length, skipped: ids.filter((id) => plan?.manifest.warm.has(id)).length, compiled: 0 };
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
    ...devices.kernels.map((selection) => JSON.stringify(selection ?? "not probed")),
  );
}
