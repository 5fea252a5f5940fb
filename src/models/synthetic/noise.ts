import { Random } from "../../common/support/random.ts";
import { TENSOR_TYPES } from "../gguf/tensor-types.ts";

/** Turns the random bytes of the block at `offset` into weights with this standard deviation. */
type Format = (pool: DataView, offset: number, deviation: number, random: Random) => void;

/** A block of random integers behind an F16 scale. The scale's sign is random too, which centres the weights. */
function scaled(scaleAt: number, integerDeviation: number): Format {
  return (pool, offset, deviation, random) => {
    pool.setFloat16(offset + scaleAt, ((random.bits() < 0 ? -1 : 1) * deviation) / integerDeviation, true);
  };
}

/**
 * A block that starts with two F16 numbers, a scale and an offset, for integers that are never negative. The offset is
 * `offsetRatio` times the scale as it is stored, which centres the weights.
 */
function shifted(offsetRatio: number, integerDeviation: number): Format {
  return (pool, offset, deviation) => {
    pool.setFloat16(offset, deviation / integerDeviation, true);
    pool.setFloat16(offset + 2, offsetRatio * pool.getFloat16(offset, true), true);
  };
}

/**
 * Q4_K and Q5_K: a weight is one of `levels` integers times a six-bit scale, less a six-bit minimum, and 32 weights
 * share those two. Each minimum gets the upper three bits of its scale, which about centres its 32 weights. With
 * unrelated minimums, the offsets of an embedding and of a matrix would line up and triple the product.
 */
function withMinimums(levels: number): Format {
  const middle = (levels - 1) / 2;
  // The mean squares of a scale, and of the difference between a scale and its minimum.
  const [scale, difference] = [1333.5, 10.5];
  const block = shifted(middle, Math.sqrt((scale * (levels ** 2 - 1)) / 12 + difference * middle ** 2));
  return (pool, offset, deviation, random) => {
    block(pool, offset, deviation, random);
    // Four bytes hold scales, four hold minimums, and the last four hold the low halves of one of each.
    const [scales, minimums, halves] = [offset + 4, offset + 8, offset + 12];
    pool.setUint32(minimums, (pool.getUint32(scales) & 0xf8f8f8f8) | (pool.getUint32(minimums) & 0x07070707));
    pool.setUint32(halves, ((pool.getUint32(halves) & 0x08080808) << 4) | (pool.getUint32(halves) & 0x7f7f7f7f));
  };
}

/** Q2_K: 16 weights share a byte that holds a scale and a minimum of four bits each. Making those equal centres them. */
const Q2_K: Format = (pool, offset, deviation, random) => {
  for (let at = offset; at < offset + 16; at++) pool.setUint8(at, 0x11 * (pool.getUint8(at) & 0xf));
  shifted(1.5, 9.843)(pool, offset + 80, deviation, random);
};

/** BF16 is the upper half of an F32. */
const BF16: Format = (pool, offset, deviation, random) => {
  pool.setUint16(offset, new Uint16Array(Float32Array.of(random.around(deviation)).buffer)[1] ?? 0, true);
};

/** MXFP4's scale must be a power of two, so each block picks at random one of the two around the wanted scale. */
const MXFP4: Format = (pool, offset, deviation, random) => {
  const scale = deviation / 5.852;
  const lower = Math.floor(Math.log2(scale));
  const chanceOfHigher = ((scale / 2 ** lower) ** 2 - 1) / 3;
  pool.setUint8(offset, 128 + lower + Number(random.fraction() < chanceOfHigher));
};

/** The root mean square of the 16 values of IQ4_NL and IQ4_XS. */
const IQ4_VALUES = 67.44;
/** The root mean square of the scales within a block: -32 to 31 or, in IQ3_S and IQ2_XXS, the odd numbers up to 31. */
const INNER_SCALES = 18.47;

const FORMATS: Record<WeightType, Format> = {
  F32: (pool, offset, deviation, random) => pool.setFloat32(offset, random.around(deviation), true),
  F16: (pool, offset, deviation, random) => pool.setFloat16(offset, random.around(deviation), true),
  BF16,
  Q8_0: scaled(0, 73.9),
  Q6_K: scaled(208, 73.9 * 18.5),
  Q5_K: withMinimums(32),
  Q5_1: shifted(-15.5, 9.233),
  Q5_0: scaled(0, 9.247),
  Q4_K: withMinimums(16),
  Q4_0: scaled(0, 4.64),
  IQ4_NL: scaled(0, IQ4_VALUES),
  IQ4_XS: scaled(0, IQ4_VALUES * INNER_SCALES),
  MXFP4,
  Q3_K: scaled(108, 2.345 * INNER_SCALES),
  IQ3_S: scaled(0, 7.594 * INNER_SCALES),
  Q2_K,
  IQ2_XXS: scaled(0, 2.896 * INNER_SCALES),
};

// biome-ignore format: one row reads better than seventeen.
export const WEIGHT_TYPES = ["F32", "F16", "BF16", "Q8_0", "Q6_K", "Q5_K", "Q5_1", "Q5_0", "Q4_K", "Q4_0", "IQ4_NL", "IQ4_XS", "MXFP4", "Q3_K", "IQ3_S", "Q2_K", "IQ2_XXS"] as const;
export type WeightType = (typeof WEIGHT_TYPES)[number];

/** The most blocks in a slice. A pool of random bytes holds two slices, which is up to 220 MB for 256-weight blocks. */
const SLICE_BLOCKS = 2 ** 19;
/** The most weights in a slice of a small pool. */
const SHORT_SLICE = 2 ** 23;
/**
 * How far each slice starts from the one before. It is odd, so that slices start at different places within a row and
 * no row of a tensor repeats.
 */
const STRIDE_BLOCKS = 40_507;

/** Random weights, cut from a few pools of random bytes, so that a model of any size is written at the disk's speed. */
export class Noise {
  readonly #pools = new Map<string, Uint8Array>();

  constructor(readonly seed: number) {}

  /**
   * The `count` weights of the tensor `name`. The slices share memory: copy one before changing it. A `smallPool` takes
   * less time and memory, and lets some rows of a large tensor repeat.
   */
  *slices(name: string, type: WeightType, count: number, deviation: number, smallPool = false): Generator<Uint8Array> {
    const { elements: blockWeights, bytes: blockBytes } = TENSOR_TYPES[type];
    const length = smallPool ? Math.min(SLICE_BLOCKS, SHORT_SLICE / blockWeights) : SLICE_BLOCKS;
    const pool = this.#pool(type, deviation, 2 * length);
    let start = new Random(this.seed, name).below(length);
    for (let left = count / blockWeights; left > 0; left -= length) {
      start = (start + STRIDE_BLOCKS) % length;
      yield pool.subarray(start * blockBytes, (start + Math.min(left, length)) * blockBytes);
    }
  }

  #pool(type: WeightType, deviation: number, blocks: number): Uint8Array {
    const key = `${type} ${deviation} ${blocks}`;
    const pool = this.#pools.get(key) ?? makePool(type, deviation, blocks, new Random(this.seed, deviation));
    this.#pools.set(key, pool);
    return pool;
  }
}

function makePool(type: WeightType, deviation: number, blocks: number, random: Random): Uint8Array {
  const { elements: blockWeights, bytes: blockBytes } = TENSOR_TYPES[type];
  const finish = FORMATS[type];
  const words = new Int32Array((blocks * blockBytes) / 4);
  if (blockWeights > 1) for (let index = 0; index < words.length; index++) words[index] = random.bits();
  const pool = new DataView(words.buffer);
  for (let offset = 0; offset < pool.byteLength; offset += blockBytes) finish(pool, offset, deviation, random);
  return new Uint8Array(words.buffer);
}
