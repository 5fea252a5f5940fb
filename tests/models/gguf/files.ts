import { join } from "node:path";
import { type Entries, typed } from "../../../src/models/gguf/metadata.ts";
import { type TensorSource, writeGguf } from "../../../src/models/gguf/write.ts";
import { scratchFolder } from "../../support/scratch.ts";

export function floats(name: string, ...values: number[]): TensorSource {
  return { name, type: "F32", shape: [values.length], chunks: () => [Float32Array.from(values)] };
}

/** Writes a GGUF file with the header of a model and nothing that could run. */
export async function stubModel(
  { metadata = [], tensors = [floats("a", 1, 2, 3)] }: { metadata?: Entries; tensors?: TensorSource[] } = {},
  path = join(scratchFolder(), "model.gguf"),
): Promise<string> {
  await writeGguf(path, [["general.architecture", typed.string("llama")], ...metadata], tensors);
  return path;
}
