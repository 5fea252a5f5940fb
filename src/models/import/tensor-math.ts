import { elementCount } from "../gguf/tensor-types.ts";
import { convertFloats, type FloatType } from "./floats.ts";

/** Numbers that are read or computed only when they are written. The shape is in PyTorch's order. */
export interface Tensor {
  shape: number[];
  chunks(type: FloatType): AsyncIterable<NodeJS.TypedArray>;
}

/** A tensor that is held in memory whole while it is written. Do not use it for a model's largest tensors. */
function computed(shape: number[], values: () => Promise<Float32Array<ArrayBuffer>>): Tensor {
  return {
    shape,
    async *chunks(type) {
      yield convertFloats((await values()).buffer, "F32", type);
    },
  };
}

export function vectorOf(values: ArrayLike<number>): Tensor {
  return computed([values.length], async () => Float32Array.from(values));
}

async function valuesOf(tensor: Tensor): Promise<Float32Array<ArrayBuffer>> {
  return new Float32Array(Bun.concatArrayBuffers(await Array.fromAsync(tensor.chunks("F32"))));
}

export function mapped(tensor: Tensor, change: (value: number) => number): Tensor {
  return computed(tensor.shape, async () => (await valuesOf(tensor)).map(change));
}

export function reshaped(tensor: Tensor, ...shape: number[]): Tensor {
  return { ...tensor, shape };
}

/** Stacks tensors of the same shape along a new first axis. */
export function stacked(parts: Tensor[]): Tensor {
  return {
    shape: [parts.length, ...(parts[0]?.shape ?? [])],
    async *chunks(type) {
      for (const part of parts) yield* part.chunks(type);
    },
  };
}

/** Selects or reorders entries along `axis`. The result has `length` of them, and entry i is the input's `from(i)`. */
export function selected(tensor: Tensor, axis: number, from: (index: number) => number, length?: number): Tensor {
  const size = tensor.shape[axis] ?? 0;
  const shape = tensor.shape.with(axis, length ?? size);
  const entry = elementCount(shape.slice(axis + 1));
  return computed(shape, async () => {
    const [values, result] = [await valuesOf(tensor), new Float32Array(elementCount(shape))];
    const sources = Array.from({ length: length ?? size }, (_, index) => from(index) * entry);
    for (let start = 0, to = 0; to < result.length; start += size * entry) {
      for (const source of sources) for (let at = 0; at < entry; at++) result[to++] = values[start + source + at] ?? 0;
    }
    return result;
  });
}

/** Moves the last axis to the front, which transposes a matrix. */
export function lastAxisFirst(tensor: Tensor): Tensor {
  const others = tensor.shape.slice(0, -1);
  const [rows, columns] = [elementCount(others), tensor.shape.at(-1) ?? 0];
  return computed([columns, ...others], async () => {
    const values = await valuesOf(tensor);
    return values.map((_, at) => values[(at % rows) * columns + Math.floor(at / rows)] ?? 0);
  });
}

/** `base + up × down`: a matrix with a low-rank adapter merged into it. */
export function withAdapter(base: Tensor, up: Tensor, down: Tensor): Tensor {
  const [rank = 0, columns = 0] = down.shape;
  return computed(base.shape, async () => {
    const [result, left, right] = [await valuesOf(base), await valuesOf(up), await valuesOf(down)];
    left.forEach((factor, at) => {
      const [row, source] = [Math.floor(at / rank) * columns, (at % rank) * columns];
      for (let column = 0; column < columns; column++) {
        result[row + column] = (result[row + column] ?? 0) + factor * (right[source + column] ?? 0);
      }
    });
    return result;
  });
}

/**
 * Reorders each head's rows for RoPE. `transformers` pairs row i with row i + half, and llama.cpp's Llama pairs
 * neighbouring rows.
 */
export function interleaved(tensor: Tensor, heads: number): Tensor {
  const size = (tensor.shape[0] ?? 0) / heads;
  return selected(tensor, 0, (row) => row - (row % size) + ((row % 2) * size) / 2 + ((row % size) >> 1));
}

/** Some norms are stored as their difference from one. */
export const plusOne = (tensor: Tensor): Tensor => mapped(tensor, (value) => value + 1);

/** A state's rate of decay, from the logarithm that is stored. */
export const decay = (tensor: Tensor): Tensor => mapped(tensor, (value) => -Math.exp(value));
