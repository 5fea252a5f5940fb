/** `rows` of `width` weights, in a ggml type such as `q4_K`, times each token's inputs. */
interface Product {
  type: string;
  width: number;
  rows: number;
  tokens: number;
  /** Whether the CPU interleaves the rows, as it does for a model's Q4_0 and Q4_K. */
  repacked?: boolean;
}

export interface DenseProduct extends Product {
  kind: "dense";
  add?: "bias" | "residual";
  /** The types of further matrices that multiply the same inputs. */
  besideTypes?: string[];
  /** Whether the inputs are first multiplied by the sigmoids of others, as after Qwen3.5's attention. */
  sigmoidGate?: boolean;
}

export interface ExpertProduct extends Product {
  kind: "experts";
  experts: number;
  choices: number;
  /** A down projection has inputs for each choice, and weighs its results. */
  down?: boolean;
  /** Whether some choices are of no expert, which llama.cpp allows only on the CPU. */
  skips?: boolean;
}

/** Latent attention's product with a matrix for each head. */
export interface HeadProduct extends Product {
  kind: "heads";
  heads: number;
}

/** Each of `subgroups` multiplies so many matrices of 16 by 16 in its registers. Only matrix units can run it. */
export interface MatrixLoop {
  kind: "matrixLoop";
  subgroups: number;
  products: number;
}

/** A layer's norm, its gated network and the sum with its input. `type` is that of each matrix without its own. */
export interface FeedForward {
  kind: "feedForward";
  type: string;
  upType?: string;
  downType?: string;
  width: number;
  inner: number;
  tokens: number;
  activation?: "swiglu" | "geglu" | "swigluOai" | "swigluClamp";
  biases?: boolean;
  /** Whether the gate and the up projection are one matrix. */
  merged?: boolean;
  /** Multiplies the norm's weights. A large one gives the outliers that real models have. */
  gain?: number;
  experts?: number;
  choices?: number;
  expertScales?: boolean;
  sharedExpert?: boolean;
}

export interface DeltaHeads {
  headSize: number;
  keyHeads: number;
  valueHeads: number;
  /** Whether the result is gated by sigmoids, as in Flash-Next. */
  sigmoidGates?: boolean;
}

/** A delta-net layer on `tokens` of each sequence. With `drafts` among those, a second step follows the accepted ones. */
export interface DeltaLayer extends DeltaHeads {
  kind: "deltaNet";
  sequences: number;
  tokens: number;
  drafts?: number;
  accepted?: number;
  /** The state is also stored after so many of the first step's tokens, all of them before its drafts. */
  checkpoint?: number;
  /** The type of a matrix that multiplies the result. */
  outputType?: string;
}

export interface Rotation {
  kind: "rotation";
  before: "none" | "norm" | "swiglu";
  width: number;
  tokens: number;
}

/** Rotates each token's row in blocks of `block` values, and writes it to a cache of a quantized `type`. */
export interface RotatedStore {
  kind: "rotatedStore";
  type: string;
  block: number;
  width: number;
  tokens: number;
}

/** A step of `kernels/include/zaya`. `type` is that of its matrices. */
export type ZayaStep = { kind: "zaya"; tokens: number } & (
  | { step: "merge"; width: number }
  | { step: "convolution"; type: string; heads: number; kvHeads: number; headSize: number; sequences: number }
  | { step: "router"; type: string; stateSize: number; experts: number; carries: boolean }
);

export interface Heads {
  heads: number;
  kvHeads: number;
  keySize: number;
  valueSize: number;
}

/** Consecutive tokens of one sequence, as in `kernels/include/paged-attention.h`. */
export interface AttentionChunk {
  extents: [cell: number, count: number][];
  /** For each token, the part of those cells that it reads. */
  windows: [begin: number, end: number][];
}

export interface Attention extends Heads {
  kind: "attention";
  keyType: string;
  valueType: string;
  poolCells: number;
  chunks: AttentionChunk[];
  /** Whether the values are the start of the keys. */
  latent?: boolean;
  sinks?: boolean;
  softcap?: number;
  /** The result gets a Hadamard rotation in blocks of this size. */
  rotationBlock?: number;
}

/** Attention over the `budget` best blocks of each token's sequence, and over the cells after its last whole block. */
export interface SparseAttention extends Pick<Attention, keyof Heads | "keyType" | "valueType" | "latent" | "sinks"> {
  kind: "sparseAttention";
  indexer: { heads: number; headSize: number; weighted?: boolean };
  budget: number;
  block: number;
  chunks: [length: number, newTokens: number][];
}

/** A join and a read of `kernels/include/streams.h`. `type` is that of the products between and after them. */
export interface StreamSteps {
  kind: "streams";
  connection: "gated" | "mixed";
  type: string;
  width: number;
  tokens: number;
}

type AnyAttention = Attention | SparseAttention | RotatedStore;
type AnyProduct = DenseProduct | ExpertProduct | HeadProduct | FeedForward;

/** One operation of a model's graph, on random operands that follow from `seed`. */
export type Operation = (AnyProduct | DeltaLayer | Rotation | ZayaStep | StreamSteps | AnyAttention | MatrixLoop) & {
  seed?: number;
  /** The graph holds `copies` of the operation, each with its own operands, and is timed `timedRuns` times. */
  copies?: number;
  timedRuns?: number;
  /** The number of threads, where the device is the CPU. */
  threads?: number;
};

/** The last `tokens` of a sequence, each of which sees at most `window` cells up to its own. */
export function causalChunk(extents: AttentionChunk["extents"], tokens: number, window = Infinity): AttentionChunk {
  const cells = extents.reduce((sum, [, count]) => sum + count, 0);
  const ends = Array.from({ length: tokens }, (_, index) => cells - tokens + index + 1);
  return { extents, windows: ends.map((end) => [Math.max(0, end - window), end]) };
}

/** The sum of the squared differences, divided by that of the squared expected values. It is `NaN` if a value is. */
export function relativeError(actual: Float32Array, expected: Float32Array): number {
  let [difference, size] = [0, 0];
  for (const [index, value] of expected.entries()) {
    difference += ((actual[index] ?? Number.NaN) - value) ** 2;
    size += value ** 2;
  }
  return difference / size;
}

/**
 * The error that llama.cpp's own tests allow in a quantized product or in attention, since backends round differently.
 */
export const ALLOWED_ERROR = 5e-4;
