import { UserError } from "../../common/support/errors.ts";
import { elementCount, TENSOR_TYPES } from "../gguf/tensor-types.ts";
import type { TensorSource } from "../gguf/write.ts";
import type { StoredTensor } from "./safetensors.ts";
import { unstacked } from "./weights.ts";

const { elements: BLOCK, bytes: BLOCK_BYTES } = TENSOR_TYPES.MXFP4;

/**
 * Repacks a stack of MXFP4 matrices for ggml, with no change to any value. Each matrix gets `rows` rows, and row i is
 * the stored row `from(i)`. A checkpoint stores the scales separately and packs neighbouring values into a byte. ggml's
 * block starts with its scale, and packs value i with value i + 16.
 */
export function mxfp4Rows(
  blocks: StoredTensor,
  scales: StoredTensor,
  from: (row: number) => number,
  rows: number,
): Omit<TensorSource, "name"> {
  const odd = [blocks, scales].find(({ data, shape }) => data.size !== elementCount(shape));
  if (odd) throw new UserError(`${odd.name} is damaged: its size does not fit its shape`);
  const [count = 0, , perRow = 0] = scales.shape;
  async function* chunks() {
    const allScales = unstacked(scales);
    for (const [index, { data }] of unstacked(blocks).entries()) {
      const [values, scale] = [await data.bytes(), await allScales[index]?.data.bytes()];
      const result = new Uint8Array(rows * perRow * BLOCK_BYTES);
      for (let block = 0; block < rows * perRow; block++) {
        const source = from(Math.floor(block / perRow)) * perRow + (block % perRow);
        const value = (at: number) => ((values[source * 16 + (at >> 1)] ?? 0) >> (4 * (at & 1))) & 15;
        result[block * BLOCK_BYTES] = scale?.[source] ?? 0;
        for (let at = 0; at < 16; at++) result[block * BLOCK_BYTES + 1 + at] = value(at) | (value(at + 16) << 4);
      }
      yield result;
    }
  }
  return { type: "MXFP4", shape: [perRow * BLOCK, rows, count], chunks };
}
