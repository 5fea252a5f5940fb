import type { Gguf } from "./gguf/read.ts";

/** The architectures whose per-layer embedding table llama.cpp can read from disk on demand. */
const ARCHITECTURES = ["qwen4exp", "deepseek41", "gemma4"];

/** The weights that `--lazy-mode on` keeps out of memory. Only the rows of a request's tokens are read. */
export function lazyBytes({ metadata, tensors }: Gguf): number {
  if (!ARCHITECTURES.includes(metadata.string("general.architecture") ?? "")) return 0;
  return tensors.find(({ name }) => name === "per_layer_token_embd.weight")?.bytes ?? 0;
}
