import { Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Maybe, Size } from "../checkpoint.ts";
import {
  ATTENTION_NAMES,
  headsOf,
  LanguageConfig,
  LayerTypes,
  languageModel,
  layersOfKind,
  textWeights,
} from "../language-model.ts";
import { mxfp4Rows } from "../mxfp4.ts";
import { convertRope, RopeConfig } from "../rope.ts";
import { lastAxisFirst, selected, stacked } from "../tensor-math.ts";
import type { Converted, Source, Weights } from "../weights.ts";

const Config = Type.Composite([
  LanguageConfig,
  RopeConfig,
  Type.Object({
    num_local_experts: Size,
    num_experts_per_tok: Count,
    sliding_window: Count,
    layer_types: LayerTypes("sliding_attention", "full_attention"),
    // llama.cpp hard-codes these values, so a model with others cannot be imported.
    swiglu_limit: Maybe(Type.Literal(7)),
    swiglu_alpha: Maybe(Type.Literal(1.702)),
    tie_word_embeddings: Maybe(Type.Literal(false)),
  }),
]);

/** Converts gpt-oss, whose experts are in MXFP4 as published, and in floats after most fine-tuning. */
export async function convertGptOss(source: Source, settings: unknown): Promise<Converted> {
  const { checkpoint } = source;
  const config = checkpoint.check("config.json", Config, settings);
  const rope = convertRope(checkpoint, { rope_theta: 150_000, ...config }, headsOf(config).headSize);
  const { num_local_experts: count, hidden_size: width, intermediate_size: inner } = config;
  const sliding = layersOfKind(checkpoint, config, "sliding_attention", (index) => index % 2 === 0);

  const weights = textWeights(source, false);
  weights.copyWeights({ norm: "output_norm" });
  for (const index of sliding.keys()) {
    const layer = weights.layer(index);
    layer.copyWeights({ input_layernorm: "attn_norm", post_attention_layernorm: "post_attention_norm" });
    layer.copyLinears({ ...ATTENTION_NAMES, "mlp.router": "ffn_gate_inp" });
    layer.copy({ "self_attn.sinks": "attn_sinks.weight" });
    const experts = layer.within("mlp.experts.");
    copyProjection(experts, "gate_up_proj", ["gate", "up"], [count, width, inner]);
    copyProjection(experts, "down_proj", ["down"], [count, inner, width]);
  }
  const keys = {
    "attention.sliding_window": config.sliding_window,
    "attention.sliding_window_pattern": typed.array("bool", sliding),
    expert_count: count,
    expert_used_count: config.num_experts_per_tok,
    expert_feed_forward_length: inner,
  };
  return languageModel("gpt-oss", checkpoint, config, rope, { keys, tensors: weights.finish() });
}

type Stack = [experts: number, inputs: number, outputs: number];

/** Splits a stored projection, in which the rows of its `parts` alternate, into one tensor for each part. */
function copyProjection(experts: Weights, name: string, parts: string[], [count, inputs, outputs]: Stack): void {
  const rows = parts.length * outputs;
  const bias = experts.take(`${name}_bias`, [count, rows]);
  const packed = experts.has(`${name}_blocks`) && {
    blocks: experts.takeStored(`${name}_blocks`, [count, rows, inputs / 32, 16]),
    scales: experts.takeStored(`${name}_scales`, [count, rows, inputs / 32]),
  };
  const floats = packed ? [] : experts.takeEach(name, [count, inputs, rows]).map(lastAxisFirst);
  for (const [turn, part] of parts.entries()) {
    const from = (row: number) => row * parts.length + turn;
    const target = `ffn_${part}_exps`;
    experts.put(`${target}.bias`, selected(bias, 1, from, outputs));
    if (packed) experts.add({ name: `${target}.weight`, ...mxfp4Rows(packed.blocks, packed.scales, from, outputs) });
    else experts.put(`${target}.weight`, stacked(floats.map((expert) => selected(expert, 0, from, outputs))));
  }
}
