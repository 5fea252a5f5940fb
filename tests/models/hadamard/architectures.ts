// Two architectures that matter to the rotation, and that the generated models lack.
import { join } from "node:path";
import { type Entries, typed } from "../../../src/models/gguf/metadata.ts";
import { elementCount } from "../../../src/models/gguf/tensor-types.ts";
import { type TensorSource, writeGguf } from "../../../src/models/gguf/write.ts";
import { layers, matrix, norm, table, type Weight } from "../../../src/models/synthetic/blueprint.ts";
import { Noise } from "../../../src/models/synthetic/noise.ts";
import { Vocabulary } from "../../../src/models/synthetic/vocabulary.ts";
import { scratchFolder } from "../../support/scratch.ts";

const WIDTH = 256;

const square = (...names: string[]) => names.map((name) => matrix(name, [WIDTH, WIDTH]));

/** Its routed and shared experts read one activation, and so share one rotation. */
export function sharedExpertModel(): Promise<string> {
  const settings = { expert_count: 4, expert_used_count: 2, expert_feed_forward_length: WIDTH };
  return oneLayerModel("qwen2moe", settings, [
    ...square("attn_q", "attn_k", "attn_v", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"),
    ...["gate", "up", "down"].map((part) => matrix(`ffn_${part}_exps`, [WIDTH, WIDTH, 4])),
    matrix("ffn_gate_inp", [WIDTH, 4]),
    matrix("ffn_gate_inp_shexp", [WIDTH]),
  ]);
}

/** llama.cpp multiplies its attention weights by a path that does not rotate. */
export function latentAttentionModel(): Promise<string> {
  const settings = {
    leading_dense_block_count: 1,
    expert_shared_count: 0,
    expert_feed_forward_length: WIDTH,
    "attention.q_lora_rank": 0,
    "attention.kv_lora_rank": 64,
    "rope.dimension_count": 32,
  };
  return oneLayerModel("deepseek2", settings, [
    ...square("attn_q", "ffn_gate", "ffn_up", "ffn_down"),
    norm("attn_kv_a_norm", 64),
    matrix("attn_kv_a_mqa", [WIDTH, 64 + 32]),
    matrix("attn_kv_b", [64, 4 * (32 + 64)]),
  ]);
}

async function oneLayerModel(architecture: string, own: Record<string, number>, layer: Weight[]): Promise<string> {
  const sizes = { block_count: 1, context_length: 512, embedding_length: WIDTH, feed_forward_length: WIDTH };
  const settings = Object.entries({ ...sizes, "attention.head_count": 4, ...own });
  const vocabulary = Vocabulary.small();
  const entries: Entries = [
    ["general.architecture", typed.string(architecture)],
    [`${architecture}.attention.layer_norm_rms_epsilon`, typed.f32(1e-6)],
    ...settings.map(([key, value]): Entries[number] => [`${architecture}.${key}`, typed.u32(value)]),
    ...vocabulary.entries,
  ];
  const weights = [
    table("token_embd", WIDTH, vocabulary.size),
    norm("output_norm", WIDTH, 3),
    matrix("output", [WIDTH, vocabulary.size]),
    ...layers(1, () => [norm("attn_norm", WIDTH), norm("ffn_norm", WIDTH), ...square("attn_output"), ...layer]),
  ];
  const noise = new Noise(1);
  const tensors = weights.map((weight): TensorSource => {
    const { name, shape } = weight;
    const chunks = () =>
      weight.kind === "random"
        ? noise.slices(name, "F32", elementCount(shape), weight.deviation)
        : [new Float32Array(elementCount(shape)).fill(weight.at(0))];
    return { name, shape, type: "F32", chunks };
  });
  const path = join(scratchFolder(), `${architecture}.gguf`);
  await writeGguf(path, entries, tensors);
  return path;
}
