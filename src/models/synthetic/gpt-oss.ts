import { typed } from "../gguf/metadata.ts";
import { type Blueprint, layers, matrix, norm, vector, type Weight } from "./blueprint.ts";
import { ends, feedForward, type Size, settingsOf } from "./transformer.ts";

/** Biases are the same for every token, so large ones would send all tokens to the same experts. */
const BIAS = 0.05;
const YARN_FACTOR = 32;
/** YaRN multiplies attention scores by this. */
const YARN_GAIN = (1 + 0.1 * Math.log(YARN_FACTOR)) ** 2;

/** gpt-oss: every matrix of a layer has a bias, every head has a sink, and the even layers attend to a window. */
export function gptOss(size: Size, tokens: number, window: number): Blueprint {
  const { width, heads, kvHeads, headSize, focus } = size;
  const attention = [
    matrix("attn_q", [width, heads * headSize], focus / YARN_GAIN),
    matrix("attn_k", [width, kvHeads * headSize]),
    matrix("attn_v", [width, kvHeads * headSize]),
    matrix("attn_output", [heads * headSize, width]),
  ];
  const layer = [
    norm("attn_norm", width),
    ...attention.flatMap(withBias),
    vector("attn_sinks.weight", [heads], 1),
    norm("post_attention_norm", width),
    ...feedForward(size).flatMap(withBias),
  ];
  return {
    architecture: "gpt-oss",
    settings: {
      ...settingsOf(size),
      "attention.layer_norm_rms_epsilon": 1e-5,
      "attention.sliding_window": window,
      "rope.freq_base": typed.f32(150_000),
      "rope.scaling.type": "yarn",
      "rope.scaling.factor": typed.f32(YARN_FACTOR),
      "rope.scaling.original_context_length": 4096,
    },
    weights: [...ends(size, tokens), ...layers(size.layers, () => layer)],
  };
}

function withBias(weight: Weight): Weight[] {
  return [weight, vector(weight.name.replace(/weight$/, "bias"), weight.shape.slice(1), BIAS)];
}
