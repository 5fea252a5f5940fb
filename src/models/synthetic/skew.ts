import type { TensorSource } from "../gguf/write.ts";

/** Its multiples are spread evenly between whole numbers, so that favoured experts do not lie side by side. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/**
 * Makes a router favour some experts, as a trained one does. Each expert's row is scaled by between 1 / `skew` and 1, and
 * the experts with the larger rows more often have a token's highest scores. Any other tensor stays as it is.
 */
export function skewed(source: TensorSource, skew: number): TensorSource {
  if (skew === 1 || !source.name.endsWith(".ffn_gate_inp.weight") || source.type !== "F32") return source;
  const [width = 1] = source.shape;
  async function* chunks() {
    const weights = new Float32Array(Bun.concatArrayBuffers(await Array.fromAsync(source.chunks())));
    yield weights.map((weight, at) => weight / skew ** ((Math.floor(at / width) * GOLDEN_RATIO) % 1));
  }
  return { ...source, chunks };
}
