import { join } from "node:path";
import { importCheckpoint } from "../../../src/models/import/import.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { packSafetensors, seededValues, tokenizerFiles } from "../import/checkpoints.ts";

/** What record.py wrote for one model. */
export interface Reference {
  config: Record<string, unknown>;
  tensors: Record<string, [shape: number[], centre: number, spread: number]>;
  /** The tokens whose logits are kept. */
  columns: number[];
  runs: { tokens: number[]; logits: number[] }[];
}

export function readReference(name: string): Promise<Reference> {
  return Bun.file(join(import.meta.dir, "expected", `${name}.json`)).json();
}

/** Writes the checkpoint that `transformers` ran, and returns its folder. */
export async function writeCheckpoint({ config, tensors }: Reference): Promise<string> {
  const folder = join(scratchFolder(), "checkpoint");
  const stored = Object.entries(tensors).map(([name, [shape, centre, spread]]) => {
    const values = seededValues(name, shape).map((value) => centre + spread * value);
    const packed = /_(blocks|scales)$/.test(name);
    return { name, shape, dtype: packed ? "U8" : "F32", data: (packed ? Uint8Array : Float32Array).from(values) };
  });
  await Bun.write(join(folder, "model.safetensors"), packSafetensors(stored));
  const { files } = await tokenizerFiles("qwen2", 300);
  for (const [file, content] of Object.entries({ ...files, "config.json": config })) {
    await Bun.write(join(folder, file), JSON.stringify(content));
  }
  return folder;
}

export async function imported(reference: Reference, quantization = "F32"): Promise<string> {
  const folder = await writeCheckpoint(reference);
  return (await importCheckpoint({ folder, origin: folder, quantization, root: scratchFolder() })).path;
}
