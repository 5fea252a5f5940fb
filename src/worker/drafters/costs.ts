import type { LoadSpec } from "../../common/protocol/load.ts";
import type { Gguf, GgufTensor } from "../../models/gguf/read.ts";
import { CPU_PRODUCT_TYPES } from "../../runtime/kernels/selection.ts";
import { type Costs, stepCost } from "../drafting/costs.ts";

/** A small model's pass is slower for its size than a large one's. */
const SMALL_MODEL_FACTOR = 1.2;

/** An MTP head is used by default if it would give this gain when each of its tokens has this chance. */
const HEAD = { chance: 0.75, gain: 1.1 };

/** The costs that hold until the device is timed, from its profile. */
export function typicalCosts({ target, model }: LoadSpec, drafterShare = 0): Costs {
  return { steps: target.profile.stepCosts[model.experts > 0 ? "experts" : "dense"], drafterShare };
}

/** The spec of a model whose CPU uses our kernels. For most models those make each further token of a step cheaper. */
export function withCpuKernels(spec: LoadSpec): LoadSpec {
  const { profile } = spec.target;
  const matrices = Object.entries(spec.model.tensorTypes).filter(([type]) => type !== "F32");
  const isOurs = (type: string) => CPU_PRODUCT_TYPES.some((each) => each.toUpperCase() === type);
  const majority = matrices.reduce((sum, [type, count = 0]) => sum + (isOurs(type) ? count : -count), 0);
  if (!profile.denseCostsWithKernels || majority <= 0) return spec;
  const stepCosts = { ...profile.stepCosts, dense: profile.denseCostsWithKernels };
  return { ...spec, target: { ...spec.target, profile: { ...profile, stepCosts } } };
}

/** A drafter's pass as a share of the model's step, by the weights that each reads for a token. */
export function drafterShare(model: Gguf, drafter: Gguf): number {
  const head = headTensors(model);
  const whole = bytesRead(
    model,
    model.tensors.filter((tensor) => !head.includes(tensor)),
  );
  const own = drafter === model ? head : drafter.tensors;
  // A head without an output matrix of its own uses the model's.
  const borrowed = own.some(isVocabularyMatrix) ? 0 : bytesRead(model, model.tensors.filter(isVocabularyMatrix));
  return (SMALL_MODEL_FACTOR * (bytesRead(drafter, own) + borrowed)) / whole;
}

/** The layers of a file that are an MTP head. */
export function headTensors({ tensors }: Gguf): GgufTensor[] {
  const layerOf = (name: string) => name.match(/^blk\.\d+\./)?.[0];
  const layers = new Set(tensors.filter(({ name }) => name.includes(".nextn.")).map(({ name }) => layerOf(name)));
  return tensors.filter(({ name }) => layers.has(layerOf(name)));
}

/** Whether a head that is as good as most would speed up one stream. */
export function headPays({ steps, drafterShare }: Costs): boolean {
  const speed = (depth: number) =>
    (1 - HEAD.chance ** (depth + 1)) / (1 - HEAD.chance) / (stepCost(steps, 1 + depth) + depth * drafterShare);
  return [1, 2, 3].some((depth) => speed(depth) >= HEAD.gain);
}

function isVocabularyMatrix({ name }: GgufTensor): boolean {
  return name === "output.weight" || name === "token_embd.weight";
}

function bytesRead({ metadata }: Gguf, tensors: GgufTensor[]): number {
  const number = (key: string) => metadata.number(`${metadata.string("general.architecture")}.${key}`) || 1;
  const hasOutput = tensors.some(({ name }) => name === "output.weight");
  return tensors.reduce((sum, { name, bytes }) => {
    if (name.includes("_exps")) return sum + (bytes * number("expert_used_count")) / number("expert_count");
    // Of a table of embeddings one row is read, unless it is the output matrix too.
    const isTable =
      name.includes("embed_tokens") || (name.includes("token_embd") && (hasOutput || name.startsWith("per_")));
    return isTable ? sum : sum + bytes;
  }, 0);
}
