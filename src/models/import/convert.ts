import { basename } from "node:path";
import { startProgress } from "../../common/support/progress.ts";
import { tensorBytes } from "../gguf/tensor-types.ts";
import { writeGguf, writeGgufHeader } from "../gguf/write.ts";
import { FILE_TYPES } from "../quantize/types.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { readFamily } from "./families/index.ts";
import type { FloatType } from "./floats.ts";
import { entriesOf } from "./keys.ts";
import { readTensors } from "./safetensors.ts";
import type { Converted } from "./weights.ts";

/** A checkpoint that is ready to be written as GGUF. */
export interface Conversion {
  /** The type that its matrices get unless another is asked for: BF16 where it is stored so, else F16. */
  ownType: FloatType;
  writeModel(path: string, type: FloatType): Promise<void>;
  /** Set for a model that sees images. */
  writeProjector?(path: string): Promise<void>;
}

/** Reads a checkpoint's headers. Writing then streams its tensors, a few MiB at a time. */
export async function prepareConversion(checkpoint: Checkpoint, { headersOnly = false } = {}): Promise<Conversion> {
  const { family, config } = await readFamily(checkpoint);
  const { projector } = family;
  const tensors = await readTensors(checkpoint);
  const ownType = tensors.some(({ type, shape }) => type === "BF16" && shape.length > 1) ? "BF16" : "F16";

  async function write(path: string, label: string, type: FloatType, converted: Converted): Promise<void> {
    const entries = entriesOf({
      ...converted.keys,
      "general.name": basename(checkpoint.name),
      "general.file_type": FILE_TYPES[type],
      "general.quantization_version": 2,
    });
    if (headersOnly) return writeGgufHeader(path, entries, converted.tensors);
    const total = converted.tensors.reduce((sum, tensor) => sum + tensorBytes(tensor.type, tensor.shape), 0);
    using progress = startProgress(`Converting ${label} to GGUF`, total);
    await writeGguf(path, entries, converted.tensors, progress.advance);
  }
  return {
    ownType,
    writeModel: async (path, type) =>
      write(path, checkpoint.name, type, await family.model({ checkpoint, tensors, type }, config)),
    writeProjector:
      projector &&
      (async (path) =>
        write(path, "its projector", ownType, await projector({ checkpoint, tensors, type: ownType }, config))),
  };
}
