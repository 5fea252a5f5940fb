import { join } from "node:path";
import { Random } from "../../src/common/support/random.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { elementCount } from "../../src/models/gguf/tensor-types.ts";
import { writeGguf } from "../../src/models/gguf/write.ts";
import { scratchFolder } from "./scratch.ts";

/** A LoRA adapter of random numbers for one matrix of a model, or for one stack of experts. */
export async function randomAdapter(model: string, name: string, seed: string): Promise<string> {
  const { metadata, tensors } = await readGguf(model);
  const [inputs, outputs, ...stack] = tensors.find((tensor) => tensor.name === name)?.shape ?? [];
  const random = new Random(seed);
  const factor = (suffix: string, shape: number[]) => ({
    name: `${name}.lora_${suffix}`,
    type: "F32" as const,
    shape,
    chunks: () => [Float32Array.from({ length: elementCount(shape) }, () => random.around(0.3))],
  });
  const text = {
    "general.architecture": metadata.string("general.architecture"),
    "general.type": "adapter",
    "adapter.type": "lora",
  };
  const path = join(scratchFolder(), `${seed}.gguf`);
  const entries = Object.entries(text).map(([key, value]) => [key, typed.string(value)] as const);
  await writeGguf(path, entries, [factor("a", [inputs, 4, ...stack]), factor("b", [4, outputs, ...stack])]);
  return path;
}
