import { UserError } from "../../common/support/errors.ts";
import type { Gguf, GgufTensor } from "../gguf/read.ts";
import { isKnownTensorType, type KnownTensorType, TENSOR_TYPES } from "../gguf/tensor-types.ts";
import { ROTATED_KINDS, weightKind } from "./stamp.ts";

/** The source must be nearly lossless, because rotation cannot recover what an earlier quantization lost. */
const SOURCE_TYPES: ReadonlySet<string> = new Set(["F32", "F16", "BF16", "Q8_0", "I32"]);

/**
 * The types of the large weights that are not rotated. They must not be Q4_0, which would mark them as rotated. Small
 * weights keep their type.
 */
const OTHER_WEIGHTS: ReadonlyMap<string, KnownTensorType> = new Map([
  ["token_embd", "Q4_K"],
  ["output", "Q6_K"],
  ["ssm_out", "Q5_K"],
  ["ssm_in", "Q8_0"],
  ["ssm_mix", "Q8_0"],
  ["cca_val_proj1", "Q8_0"],
  ["cca_val_proj2", "Q8_0"],
  ["per_layer_token_embd", "Q8_0"],
  ["nextn.eh_proj", "Q8_0"],
  ["nextn.embed_tokens", "Q8_0"],
  ["nextn.shared_head_head", "Q6_K"],
]);

/** The type of each tensor in a rotated copy of `source`. A tensor gets Q4_0 if and only if it is to be rotated. */
export function hadamardRecipe(source: Pick<Gguf, "tensors">): KnownTensorType[] {
  const tied = !source.tensors.some(({ name }) => name === "output.weight");
  // In ZAYA, `ffn_gate` belongs to the router, where a small error would select a different expert.
  const routes = source.tensors.some(({ name }) => weightKind(name) === "zaya_router_mlp2");
  const types = source.tensors.map((tensor) => {
    const kind = weightKind(tensor.name);
    return targetType(tensor, routes && kind === "ffn_gate" ? undefined : wantedType(kind, tied));
  });
  if (!types.includes("Q4_0")) throw new UserError("it has no weights of a kind to rotate: leave out --hadamard");
  return types;
}

function targetType({ name, type, shape: [columns = 0, rows] }: GgufTensor, wanted?: KnownTensorType): KnownTensorType {
  if (!isKnownTensorType(type) || !SOURCE_TYPES.has(type)) {
    throw new UserError(`${name} is already ${type}: --hadamard needs a source in F32, F16, BF16 or Q8_0`);
  }
  if (!wanted || rows === undefined) return type;
  return [wanted, "Q8_0" as const].find((each) => columns % TENSOR_TYPES[each].elements === 0) ?? type;
}

function wantedType(kind: string, tied: boolean): KnownTensorType | undefined {
  if (ROTATED_KINDS.has(kind)) return "Q4_0";
  return kind === "token_embd" && tied ? "Q8_0" : OTHER_WEIGHTS.get(kind);
}
