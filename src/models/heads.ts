import type { Heads } from "../runtime/kernels/operations.ts";
import type { Metadata } from "./gguf/metadata.ts";

/** The head counts and sizes of a model's full-attention layers, and of its sliding-window layers if those differ. */
export function attentionHeads(metadata: Metadata): Heads[] {
  const architecture = metadata.string("general.architecture");
  // Some models give a value for each layer.
  const largest = (key: string) =>
    Math.max(0, ...[metadata.get(`${architecture}.${key}`)?.value ?? 0].flat().map(Number));
  const heads = largest("attention.head_count");
  if (heads === 0) return [];
  const headSize = largest("embedding_length") / heads;
  const full = {
    heads,
    kvHeads: largest("attention.head_count_kv") || heads,
    keySize: largest("attention.key_length") || headSize,
    valueSize: largest("attention.value_length") || headSize,
  };
  const sliding = {
    ...full,
    keySize: largest("attention.key_length_swa") || full.keySize,
    valueSize: largest("attention.value_length_swa") || full.valueSize,
  };
  return Bun.deepEquals(full, sliding) ? [full] : [full, sliding];
}
