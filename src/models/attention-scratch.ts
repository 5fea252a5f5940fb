import type { ModelSettings } from "../common/inference/settings.ts";
import type { Heads } from "../runtime/kernels/operations.ts";
import type { Selection } from "../runtime/kernels/selection.ts";

type CacheTypes = Pick<ModelSettings, "cacheTypeK" | "cacheTypeV">;

/** Our kernels allocate a quarter more scratch memory than they need, so that they seldom have to reallocate it. */
const SLACK = 1.25;

/** Whether K and V are both quantized. Vulkan then expands them once for each attention call of 64 tokens or more. */
export function quantizesKv({ cacheTypeK, cacheTypeV }: CacheTypes): boolean {
  return [cacheTypeK, cacheTypeV].every((type) => type.includes("q"));
}

/** The bytes that a GPU takes for attention over a prompt, which llama.cpp's own figures leave out. */
export function attentionScratch(
  shapes: Heads[],
  context: CacheTypes & { cells: number; batchSize: number; longest: number },
  kernels?: Selection,
): number {
  const layerBytes = Math.max(
    0,
    ...shapes.map(({ kvHeads, keySize, valueSize }) => 2 * kvHeads * (keySize + valueSize)),
  );
  if (!kernels?.attention) return quantizesKv(context) ? context.cells * layerBytes : 0;
  // Attention over a prompt works on an f16 copy of one layer of the sequence's cells, unless our kernel can read the
  // cache in place. llama.cpp's own shader also needs a mask.
  const inPlace = kernels.promptAttention && context.cacheTypeK === "f16" && context.cacheTypeV === "f16";
  const maskBytes = kernels.promptAttention ? 0 : 2 * context.batchSize;
  const copyBytes = inPlace ? 0 : Math.min(context.cells, context.longest) * (layerBytes + maskBytes);
  // Our shader leaves each token's sums in f32, with two totals for each head, until they are merged.
  const tokenBytes = Math.max(0, ...shapes.map(({ heads, valueSize }) => 4 * heads * (valueSize + 2)));
  return Math.ceil(SLACK * (copyBytes + (kernels.promptAttention ? context.batchSize * tokenBytes : 0)));
}
