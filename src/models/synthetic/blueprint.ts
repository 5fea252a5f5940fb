import type { Entries, GgufValue } from "../gguf/metadata.ts";
import type { WeightType } from "./noise.ts";

/** One tensor of a generated model. Shapes are in ggml's order, the input dimension first. */
export type Weight =
  | { kind: "random"; name: string; shape: number[]; deviation: number; type?: WeightType }
  | { kind: "computed"; name: string; shape: number[]; at(index: number): number; type?: "I32" };

/** A whole number is written as an integer, unless it comes with its type. */
export type Setting = string | boolean | number | number[] | GgufValue;

/** A generated model's settings and tensor shapes, before any random weights are drawn. */
export interface Blueprint {
  architecture: string;
  /** Metadata under the architecture's name. */
  settings: Record<string, Setting>;
  /** Metadata under its full name. */
  extra?: Entries;
  weights: Weight[];
}

/** A random matrix, or a stack of them, whose output is `gain` times the magnitude of its input. */
export function matrix(name: string, shape: [number, ...number[]], gain = 1, type?: WeightType): Weight {
  return { kind: "random", name: `${name}.weight`, shape, deviation: gain / Math.sqrt(shape[0]), type };
}

/** A table of embeddings whose entries have this standard deviation. */
export function table(name: string, width: number, rows: number, type?: WeightType, deviation = 1): Weight {
  return { kind: "random", name: `${name}.weight`, shape: [width, rows], deviation, type };
}

/** A random vector, or a stack of them. It is always F32, as in real files. */
export function vector(name: string, shape: number[], deviation: number): Weight {
  return { kind: "random", name, shape, deviation, type: "F32" };
}

export function computed(name: string, shape: number[], at: (index: number) => number, type?: "I32"): Weight {
  return { kind: "computed", name, shape, at, type };
}

export function constant(name: string, shape: number[], value: number): Weight {
  return computed(name, shape, () => value);
}

/** The weights of a norm, which scale its output to `gain`. */
export function norm(name: string, width: number, gain = 1): Weight {
  return constant(`${name}.weight`, [width], gain);
}

/** The weights of `count` layers, named as `PREFIX.N.NAME`. */
export function layers(count: number, layer: (index: number) => Weight[], prefix = "blk"): Weight[] {
  return Array.from({ length: count }, (_, index) =>
    layer(index).map((weight) => ({ ...weight, name: `${prefix}.${index}.${weight.name}` })),
  ).flat();
}

/** A matrix with a bias. */
export function linear(name: string, inputs: number, outputs: number, type?: WeightType): Weight[] {
  return [matrix(name, [inputs, outputs], 1, type), constant(`${name}.bias`, [outputs], 0)];
}

/** A norm with a bias. */
export function layerNorm(name: string, width: number): Weight[] {
  return [norm(name, width), constant(`${name}.bias`, [width], 0)];
}
