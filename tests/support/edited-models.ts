import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { type Metadata, typed } from "../../src/models/gguf/metadata.ts";
import { readGguf, readTensor } from "../../src/models/gguf/read.ts";
import { isKnownTensorType } from "../../src/models/gguf/tensor-types.ts";
import { type TensorSource, writeGguf } from "../../src/models/gguf/write.ts";
import { convertFloats } from "../../src/models/import/floats.ts";
import { TEST_CACHE } from "./scratch.ts";

type Edit = (metadata: Metadata, tensors: TensorSource[]) => TensorSource[];

/** A changed copy of a GGUF file, under the same file name. It is made again only when the original or this file changes. */
export async function edited(original: string, label: string, edit: Edit): Promise<string> {
  const key = contentKey(original, `${Bun.file(original).lastModified}`, readFileSync(import.meta.path));
  const folder = await ensureFolder(join(TEST_CACHE, "edited", `${label}-${key}`), async (staging) => {
    const { metadata, tensors } = await readGguf(original);
    const sources = tensors.map((tensor): TensorSource => {
      const { name, shape, type } = tensor;
      if (!isKnownTensorType(type)) throw new Error(`${name} has the unknown type ${type}`);
      return {
        ...{ name, shape, type },
        async *chunks() {
          yield await readTensor(tensor);
        },
      };
    });
    const kept = edit(metadata, sources);
    await writeGguf(join(staging, basename(original)), metadata, kept);
  });
  return join(folder, basename(original));
}

/** The model with a shorter trained context, which also shortens the long prompts of `engine check` and `engine gates`. */
export function withTrainedContext(model: string, tokens: number): Promise<string> {
  return edited(model, `context-${tokens}`, (metadata, tensors) => {
    metadata.set(`${metadata.string("general.architecture")}.context_length`, typed.u32(tokens));
    return tensors;
  });
}

/** ggml's Q8_0: each 32 values become a half float, their largest size over 127, and 32 signed multiples of it. */
function toQ8(values: Float32Array): Int8Array {
  const blocks = new Int8Array((values.length / 32) * 34);
  for (let block = 0; block < values.length / 32; block++) {
    const part = values.subarray(32 * block, 32 * (block + 1));
    const scale = part.reduce((most, value) => Math.max(most, Math.abs(value)), 0) / 127;
    new DataView(blocks.buffer).setFloat16(34 * block, scale, true);
    blocks.set(
      part.map((value) => Math.round(value / scale)),
      34 * block + 2,
    );
  }
  return blocks;
}

/** The projector with its layers' matrices in Q8_0, which a CPU multiplies sooner than BF16. */
export function quantizedProjector(projector: string): Promise<string> {
  return edited(projector, "q8", (_, tensors) =>
    tensors.map((tensor) => {
      if (tensor.type !== "BF16" || !tensor.name.startsWith("v.blk.")) return tensor;
      return {
        ...tensor,
        type: "Q8_0",
        async *chunks() {
          for await (const { buffer } of tensor.chunks()) yield toQ8(convertFloats(buffer, "BF16", "F32"));
        },
      };
    }),
  );
}

/** SmolVLM's projector cut down to one layer, so that it is quick, and set to cut an image into tiles. */
export function tilingProjector(projector: string): Promise<string> {
  return edited(projector, "tiling", (metadata, tensors) => {
    metadata.set("clip.vision.block_count", typed.u32(1)).set("clip.vision.preproc_image_size", typed.u32(1024));
    return tensors.filter(({ name }) => !/^v\.blk\.[1-9]/.test(name));
  });
}
