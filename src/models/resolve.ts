import { basename } from "node:path";
import { userPath } from "../support/paths.ts";
import { modelStem } from "./gguf/shards.ts";

/** What `-m` or `-hf` names. Both may end in a quantization, such as `:Q8_0`. */
export type ModelSource = { path: string } | { repository: string };

export interface ResolvedModel {
  /** A GGUF file. */
  path: string;
  /** What to call the model when it has no alias. */
  name: string;
  /** The vision projector that came with it. */
  projector?: string;
}

/** Finds the GGUF file of a model. */
export async function resolveModel(source: ModelSource): Promise<ResolvedModel> {
  if ("repository" in source) throw new Error("downloads are not written yet");
  return { path: userPath(source.path), name: modelStem(basename(source.path)) };
}
