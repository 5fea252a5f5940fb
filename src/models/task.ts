import type { ModelSettings } from "../common/inference/settings.ts";
import type { Gguf } from "./gguf/read.ts";

/** llama.cpp's numbers for `pooling_type`. The numbers between these two are the ways of pooling an embedding. */
const POOLING = { none: 0, rank: 4 };

/** The architecture of a speech model, in GGUF and in a checkpoint alike. It runs on whisper.cpp. */
export const WHISPER = "whisper";

/** What a model's header says that it was made for. */
export function taskOf({ metadata, tensors }: Gguf): ModelSettings["task"] {
  const architecture = metadata.string("general.architecture");
  const pooling = metadata.number(`${architecture}.pooling_type`) ?? POOLING.none;
  if (pooling > POOLING.none && pooling < POOLING.rank) return "embed";
  if (pooling === POOLING.rank || tensors.some(({ name }) => /^cls(\.output)?\.weight$/.test(name))) return "rerank";
  return metadata.boolean(`${architecture}.attention.causal`) === false ? "embed" : "generate";
}
