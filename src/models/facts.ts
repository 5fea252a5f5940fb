import { basename } from "node:path";
import type { Sampling } from "../common/inference/generation.ts";
import { samplerOrder } from "../common/inference/sampler-names.ts";
import { attempt } from "../common/support/attempt.ts";
import { UserError } from "../common/support/errors.ts";
import { contentKey } from "../common/support/hash.ts";
import type { Metadata, Scalar } from "./gguf/metadata.ts";
import { type Gguf, type GgufTensor, readGguf } from "./gguf/read.ts";
import { modelStem } from "./gguf/shards.ts";
import { elementCount, type TensorType } from "./gguf/tensor-types.ts";
import { HADAMARD_STAMP } from "./hadamard/stamp.ts";
import { type TokenizerFacts, tokenizerFactsOf } from "./normalization.ts";

/** What a model's header says, read without loading it. Plain data, so it can cross to another process. */
export interface ModelFacts {
  /** The file to load: the first shard, where there are several. */
  path: string;
  files: string[];
  name: string;
  architecture: string;
  /** 0 when the file states none. */
  trainedContext: number;
  /** With a larger context than this, a LongRoPE model uses its long-context factors for every position. */
  longRopeAbove?: number;
  layers: number;
  parameters: number;
  weightBytes: number;
  /** 0 for a dense model. */
  experts: number;
  /** How many tensors there are of each type. */
  tensorTypes: Partial<Record<TensorType, number>>;
  /** The value of `onebit.hadamard_q4_0`, unchecked. */
  hadamardStamp: Scalar | readonly Scalar[] | undefined;
  /** Equal for models that compile to the same kernels, such as two fine-tunes in one quantization. */
  geometryKey: string;
  /** The sampling defaults that the model's makers recommend. */
  sampling: Partial<Sampling>;
  tokenizer: TokenizerFacts;
}

const SAMPLING_KEYS = [
  ["temperature", "temp"],
  ["topK", "top_k"],
  ["topP", "top_p"],
  ["minP", "min_p"],
  ["repeatPenalty", "penalty_repeat"],
  ["repeatLastN", "penalty_last_n"],
  ["xtcProbability", "xtc_probability"],
  ["xtcThreshold", "xtc_threshold"],
  ["mirostat", "mirostat"],
  ["mirostatTau", "mirostat_tau"],
  ["mirostatEta", "mirostat_eta"],
] as const;

/** Reads a model's facts. If the file is not a model, it throws a `UserError` that says what the file is. */
export async function readFacts(path: string): Promise<ModelFacts> {
  return factsOf(await readGguf(path, { vocabulary: false }));
}

export function factsOf({ files, metadata, tensors }: Gguf): ModelFacts {
  const [path] = files;
  const architecture = metadata.string("general.architecture");
  if (!architecture || tensors.length === 0) {
    throw new UserError(
      `${path} is a GGUF file but not a model: it has no ${architecture ? "weights" : "architecture"}`,
    );
  }
  const tensorTypes: ModelFacts["tensorTypes"] = {};
  for (const { type } of tensors) tensorTypes[type] = (tensorTypes[type] ?? 0) + 1;
  const trainedContext = metadata.number(`${architecture}.context_length`) ?? 0;
  const originalContext = metadata.number(`${architecture}.rope.scaling.original_context_length`) ?? trainedContext;
  return {
    path,
    files,
    name: metadata.string("general.name") || modelStem(basename(path)),
    architecture,
    trainedContext,
    longRopeAbove: tensors.some(({ name }) => name === "rope_factors_long.weight") ? originalContext : undefined,
    layers: metadata.number(`${architecture}.block_count`) ?? 0,
    parameters: tensors.reduce((total, { shape }) => total + elementCount(shape), 0),
    weightBytes: tensors.reduce((total, { bytes }) => total + bytes, 0),
    experts: metadata.number(`${architecture}.expert_count`) ?? 0,
    tensorTypes,
    hadamardStamp: metadata.get(HADAMARD_STAMP)?.value,
    geometryKey: geometryKey(architecture, metadata, tensors),
    sampling: samplingDefaults(metadata),
    tokenizer: tokenizerFactsOf(metadata),
  };
}

function geometryKey(architecture: string, metadata: Metadata, tensors: GgufTensor[]): string {
  const settings = [...metadata]
    .filter(([key]) => [`${architecture}.`, "onebit.", "prism."].some((prefix) => key.startsWith(prefix)))
    .map(([key, { value }]) => `${key}=${value}`);
  const shapes = tensors.map(({ name, type, shape }) => `${name} ${type} ${shape}`);
  return contentKey(architecture, ...settings.sort(), ...shapes.sort());
}

function samplingDefaults(metadata: Metadata): Partial<Sampling> {
  const sampling: Partial<Sampling> = {};
  for (const [field, key] of SAMPLING_KEYS) {
    const value = metadata.number(`general.sampling.${key}`);
    // The value is stored as a float32, so without rounding 0.6 would come back as 0.6000000238.
    if (value !== undefined) sampling[field] = Number(value.toPrecision(7));
  }
  // A name that we do not know is skipped, as llama-server skips it.
  const names = metadata.string("general.sampling.sequence")?.split(";") ?? [];
  const order = new Set(names.flatMap((name) => attempt(() => samplerOrder([name])) ?? []));
  return order.size > 0 ? { ...sampling, order: [...order] } : sampling;
}
