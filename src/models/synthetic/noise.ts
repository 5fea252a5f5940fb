import { Random } from "../../support/random.ts";
import { TENSOR_TYPES } from "../gguf/tensor-types.ts";

interface Format {
  /** Turns the random bytes of the block at `offset` into weights with this standard deviation. */
  finish(pool: DataView, offset: number, deviation: number, random: Random): void;
}

/** A block of random integers behind an F16 scale. The scale's sign is random too, which centres the weights. */
function scaled(scaleAt: number, integerDeviation: number): Format {
  return {
    finish(pool, offset, deviation, random) {
      pool.setFloat16(offset + scaleAt, ((random.bits() < 0 ? -1 : 1) * deviation) / integerDeviation, true);
    },
  };
}

const FORMATS: Record<WeightType, Format> = {
  F32: {
    finish: (pool, offset, deviation, random) => pool.setFloat32(offset, random.around(deviation), true),
  },
  F16: {
    finish: (pool, offset, deviation, random) => pool.setFloat16(offset, random.around(deviation), true),
  },
  Q8_0: scaled(0, 73.9),
  Q6_K: scaled(208, 73.9 * 18.5),
  Q4_0: scaled(0, 4.64),
};

export const WEIGHT_TYPES = ["F32", "F16", "Q8_0", "Q6_K", "Q4_0"] as const;
export type WeightType = (typeof WEIGHT_TYPES)[number];

const SLICE_BLOCKS = 2 ** 19;
/** Odd, so that successive slices start at different places within a row and no row of a tensor repeats. */
const STRIDE_BLOCKS = 40_507;

/** Random weights as slices of a few pools, which lets a model of any size be written as fast as the disk takes it. */
export class Noise {
  readonly #pools = new Map<string, Uint8Array>();

  constructor(readonly seed: number) {}

  /** The `count` weights of the tensor `name`. The slices share memory: copy one before changing it. */
  *slices(name: string, type: WeightType, count: number, deviation: number): Generator<Uint8Array> {
    const { elements: blockWeights, bytes: blockBytes } = TENSOR_TYPES[type];
    const pool = this.#pool(type, deviation);
    let start = new Random(this.seed, name).below(SLICE_BLOCKS);
    for (let left = count / blockWeights; left > 0; left -= SLICE_BLOCKS) {
      start = (start + STRIDE_BLOCKS) % SLICE_BLOCKS;
      yield pool.subarray(start * blockBytes, (start + Math.min(left, SLICE_BLOCKS)) * blockBytes);
    }
  }

  #pool(type: WeightType, deviation: number): Uint8Array {
    const key = `${type} ${deviation}`;
    const pool = this.#pools.get(key) ?? makePool(type, deviation, new Random(this.seed, deviation));
    this.#pools.set(key, pool);
    return pool;
  }
}

function makePool(type: WeightType, deviation: number, random: Random): Uint8Array {
  const { elements: blockWeights, bytes: blockBytes } = TENSOR_TYPES[type];
  const { finish } = FORMATS[type];
  const words = new Int32Array((2 * SLICE_BLOCKS * blockBytes) / 4);
  if (blockWeights > 1) for (let index = 0; index < words.length; index++) words[index] = random.bits();
  const pool = new DataView(words.buffer);
  for (let offset = 0; offset < pool.byteLength; offset += blockBytes) finish(pool, offset, deviation, random);
  return new Uint8Array(words.buffer);
}
