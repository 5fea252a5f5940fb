import { join } from "node:path";
import type { GgufValue } from "../../../src/models/gguf/metadata.ts";
import { readGguf, readTensor } from "../../../src/models/gguf/read.ts";
import { isKnownTensorType, tensorBytes } from "../../../src/models/gguf/tensor-types.ts";
import { type TensorSource, writeGguf } from "../../../src/models/gguf/write.ts";
import { HADAMARD_STAMP } from "../../../src/models/hadamard/stamp.ts";
import { runEngine, scratchFolder } from "../../support/engine.ts";

/** Runs `engine quantize` and returns the new file's path. */
export async function quantized(source: string, type: string, ...flags: string[]): Promise<string> {
  const output = join(scratchFolder(), "quantized.gguf");
  const { code, stderr } = await runEngine(["quantize", source, output, "--type", type, "-t", "1", ...flags]);
  if (code !== 0) throw new Error(stderr);
  return output;
}

/** A copy of a model with another stamp or none. The tensor `zeroedQ4` becomes zeros in Q4_0. */
export async function restamped(path: string, stamp: GgufValue | undefined, zeroedQ4?: string): Promise<string> {
  const { metadata, tensors } = await readGguf(path);
  if (stamp) metadata.set(HADAMARD_STAMP, stamp);
  else metadata.delete(HADAMARD_STAMP);
  const sources = tensors.map((tensor): TensorSource => {
    const { name, shape, type } = tensor;
    if (!isKnownTensorType(type)) throw new Error(`${name} has the unknown type ${type}`);
    if (name === zeroedQ4)
      return { name, shape, type: "Q4_0", chunks: () => [new Uint8Array(tensorBytes("Q4_0", shape))] };
    return {
      name,
      shape,
      type,
      async *chunks() {
        yield await readTensor(tensor);
      },
    };
  });
  const copy = join(scratchFolder(), "restamped.gguf");
  await writeGguf(copy, metadata, sources);
  return copy;
}
