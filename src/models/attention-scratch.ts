import type { ModelSettings } from "../inference/settings.ts";
import type { Metadata } from "./gguf/metadata.ts";

/** Whether K and V are both quantized. Vulkan then expands them once for each attention call of 64 tokens or more. */
export function quantizesKv({ cacheTypeK, cacheTypeV }: Pick<ModelSettings, "cacheTypeK" | "cacheTypeV">): boolean {
  return [cacheTypeK, cacheTypeV].every((type) => type.includes("q"));
}

/** The bytes for each cell of that expansion: one layer's K and V in f16. llama.cpp's own figures leave it out. */
export function attentionScratchPerCell(metadata: Metadata): number {
  const architecture = metadata.string("general.architecture");
  // Some models give a value for each layer.
  const largest = (key: string) =>
    Math.max(0, ...[metadata.get(`${architecture}.${key}`)?.value ?? 0].flat().map(Number));
  const heads = largest("attention.head_count");
  const headSize = heads > 0 ? largest("embedding_length") / heads : 0;
  const sizes = (largest("attention.key_length") || headSize) + (largest("attention.value_length") || headSize);
  return 2 * (largest("attention.head_count_kv") || heads) * sizes;
}
