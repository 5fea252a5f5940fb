import { dlopen } from "bun:ffi";
import { expect, test } from "bun:test";
import { join } from "node:path";
import { buildPeer } from "../../scripts/build/peer.ts";
import { Noise, WEIGHT_TYPES, type WeightType } from "../../src/models/synthetic/noise.ts";

const COUNT = 2 ** 20;
const QUANTIZED = WEIGHT_TYPES.filter((type) => !/F(16|32)/.test(type));

/** Noise of this type, as ggml itself reads it. */
async function weightsOf(type: WeightType, deviation: number): Promise<Float32Array> {
  const symbol = `dequantize_row_${type.toLowerCase().replace("_k", "_K")}`;
  const ggml = dlopen(join(await buildPeer(), "libggml-base.so"), { [symbol]: { args: ["ptr", "ptr", "i64"] } });
  const weights = new Float32Array(COUNT);
  ggml.symbols[symbol](Buffer.concat([...new Noise(1).slices("tensor", type, COUNT, deviation, true)]), weights, COUNT);
  return weights;
}

const mean = (values: Float32Array) => values.reduce((sum, value) => sum + value, 0) / values.length;
const size = (values: Float32Array) => Math.sqrt(mean(values.map((value) => value ** 2)));

test.each(QUANTIZED)("%s is centred on zero, with the deviation that was asked for", async (type) => {
  // From the widest matrix of a real shape to an embedding.
  for (const deviation of [0.0068, 0.02, 12]) {
    const weights = await weightsOf(type, deviation);
    expect(Math.abs(mean(weights)) / deviation).toBeLessThan(0.01);
    expect(size(weights) / deviation).toBeWithin(0.98, 1.02);
  }
});

test.each(QUANTIZED)("in %s, neighbouring weights share next to no offset", async (type) => {
  const weights = await weightsOf(type, 1);
  const means = Float32Array.from({ length: COUNT / 32 }, (_, run) => mean(weights.subarray(32 * run, 32 * run + 32)));
  // Independent weights would give 1 / √32, which is 0.18.
  expect(size(means)).toBeLessThan(0.25);
});
