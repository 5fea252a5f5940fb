import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { UsageError } from "../../common/support/errors.ts";
import { namesIn } from "../hub/cache.ts";
import { writingAlone } from "../hub/lock.ts";
import { quantizeModel } from "../quantize/index.ts";
import { QUANTIZATION_TYPES, type QuantizationType, quantizationType } from "../quantize/types.ts";
import { Checkpoint } from "./checkpoint.ts";
import type { Conversion } from "./convert.ts";
import { type FloatType, isFloatType } from "./floats.ts";
import { Conversions, checkpointStamp } from "./store.ts";

export interface ImportRequest {
  folder: string;
  /** The repository that the folder is a snapshot of, or else the folder itself. */
  origin: string;
  quantization?: string;
  /** Where conversions are kept, if not in the user's cache. */
  root?: string;
  /** For a caller that reads only headers. Unless a quantization is asked for, files with no weights go here. */
  outlineFolder?: string;
}

export interface Imported {
  path: string;
  projector?: string;
}

/** Gives the GGUF files of a safetensors checkpoint, converting it unless that is already done. */
export async function importCheckpoint(request: ImportRequest): Promise<Imported> {
  const { folder, origin, quantization, root, outlineFolder } = request;
  const wanted = importType(quantization);
  if (outlineFolder && (!wanted || isFloatType(wanted))) {
    return outline(new Checkpoint(folder, origin), new Conversions(origin, outlineFolder), wanted);
  }
  const store = new Conversions(origin, root);
  const stamp = checkpointStamp(folder);
  const filesOf = (type: string): Imported => ({
    path: store.model(type),
    projector: existsSync(store.projector) ? store.projector : undefined,
  });

  const known = await store.manifest();
  const ready = known?.stamp === stamp && filesOf(wanted ?? known.ownType);
  if (ready && existsSync(ready.path)) return ready;

  const { prepareConversion } = await import("./convert.ts");
  const conversion = await prepareConversion(new Checkpoint(folder, origin));
  const type = wanted ?? conversion.ownType;
  return writingAlone(store.folder, `the conversion of ${origin}`, async () => {
    // Delete the conversions of an older version of the checkpoint, and whatever an interrupted one left behind.
    const stale = (await store.manifest())?.stamp !== stamp;
    const leftovers = namesIn(store.folder).filter((name) => stale || name.includes(".partial"));
    for (const name of leftovers) await rm(join(store.folder, name), { recursive: true });
    await store.saveManifest(stamp, conversion.ownType);

    if (!existsSync(store.projector)) await conversion.writeProjector?.(store.projector);
    if (!existsSync(store.model(type))) await writeModel(conversion, store, type);
    return filesOf(type);
  });
}

/** The type that a `:QUANT` suffix asks for. */
export function importType(quantization: string | undefined): QuantizationType | undefined {
  if (quantization === undefined) return undefined;
  const type = quantizationType(quantization);
  if (!type)
    throw new UsageError(`${quantization} is not a quantization: choose from ${QUANTIZATION_TYPES.join(", ")}`);
  return type;
}

async function outline(checkpoint: Checkpoint, store: Conversions, wanted?: FloatType): Promise<Imported> {
  const conversion = await (await import("./convert.ts")).prepareConversion(checkpoint, { headersOnly: true });
  const type = wanted ?? conversion.ownType;
  await conversion.writeModel(store.model(type), type);
  await conversion.writeProjector?.(store.projector);
  return { path: store.model(type), projector: conversion.writeProjector && store.projector };
}

async function writeModel(conversion: Conversion, store: Conversions, type: QuantizationType): Promise<void> {
  if (isFloatType(type)) return conversion.writeModel(store.model(type), type);
  const kept = store.model(conversion.ownType);
  const temporary = `${kept}.partial`;
  const source = existsSync(kept) ? kept : temporary;
  try {
    if (source === temporary) await conversion.writeModel(temporary, conversion.ownType);
    await quantizeModel({ source, output: store.model(type), type });
  } finally {
    await rm(temporary, { force: true });
  }
}
