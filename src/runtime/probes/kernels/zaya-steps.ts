import type { Gguf } from "../../../models/gguf/read.ts";
import { attentionHeads } from "../../../models/heads.ts";
import type { ZayaStep } from "../../kernels/operations.ts";

/** The types of matrices that the steps' kernels read. With another, a step stays with llama.cpp's. */
export const ZAYA_MATRIX_TYPES = ["f32", "f16", "bf16"];

/** The steps of a ZAYA model's layers, for two tokens of two sequences. Other models have none. */
export function zayaSteps({ metadata, tensors }: Gguf): ZayaStep[] {
  const [attention] = attentionHeads(metadata);
  if (metadata.string("general.architecture") !== "zaya" || !attention) return [];
  const { heads, kvHeads, keySize: headSize } = attention;
  const size = (key: string) => metadata.number(`zaya.${key}`) ?? 0;
  const router = { stateSize: size("expert_feed_forward_length"), experts: size("expert_count"), carries: true };
  const typesOf = (names: RegExp) =>
    ZAYA_MATRIX_TYPES.filter((type) =>
      tensors.some((each) => names.test(each.name) && each.type === type.toUpperCase()),
    );
  const common = { kind: "zaya", tokens: 4 } as const;
  return [
    { ...common, step: "merge", width: size("embedding_length") },
    ...typesOf(/cca_conv_grp\.weight/).map(
      (type): ZayaStep => ({ ...common, step: "convolution", type, heads, kvHeads, headSize, sequences: 2 }),
    ),
    ...typesOf(/(ffn_gate|zaya_router_mlp\d)\.weight/).map(
      (type): ZayaStep => ({ ...common, step: "router", type, ...router }),
    ),
  ];
}
