import { Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Layers, Maybe } from "../checkpoint.ts";
import { mapTensors } from "../tensors.ts";
import type { Converted, Source } from "../weights.ts";
import { convertDecoder } from "./decoder.ts";

const Config = Type.Object({
  scale_factor: Count,
  text_config: Type.Object({ model_type: Type.Literal("llama"), hidden_size: Count }),
  vision_config: Type.Object({
    image_size: Count,
    patch_size: Count,
    hidden_size: Count,
    intermediate_size: Count,
    num_hidden_layers: Layers,
    num_attention_heads: Count,
    layer_norm_eps: Type.Number(),
    hidden_act: Maybe(Type.Literal("gelu_pytorch_tanh")),
  }),
});

const Preprocessor = Type.Object({
  image_mean: Type.Array(Type.Number()),
  image_std: Type.Array(Type.Number()),
  size: Type.Object({ longest_edge: Count }),
});

const VISION = "model.vision_model";
const NAMES = {
  "model.connector.modality_projection.proj": "mm.model.fc",
  [`${VISION}.embeddings.patch_embedding`]: "v.patch_embd",
  [`${VISION}.embeddings.position_embedding`]: "v.position_embd",
  [`${VISION}.post_layernorm`]: "v.post_ln",
  [`${VISION}.encoder.layers.#.layer_norm1`]: "v.blk.#.ln1",
  [`${VISION}.encoder.layers.#.layer_norm2`]: "v.blk.#.ln2",
  [`${VISION}.encoder.layers.#.self_attn.q_proj`]: "v.blk.#.attn_q",
  [`${VISION}.encoder.layers.#.self_attn.k_proj`]: "v.blk.#.attn_k",
  [`${VISION}.encoder.layers.#.self_attn.v_proj`]: "v.blk.#.attn_v",
  [`${VISION}.encoder.layers.#.self_attn.out_proj`]: "v.blk.#.attn_out",
  [`${VISION}.encoder.layers.#.mlp.fc1`]: "v.blk.#.ffn_up",
  [`${VISION}.encoder.layers.#.mlp.fc2`]: "v.blk.#.ffn_down",
};

const isVision = ({ name }: { name: string }) => /^model\.(vision_model|connector)\./.test(name);

/** Converts the language half of an Idefics3 model, such as SmolVLM. */
export function convertIdefics3Text(source: Source, settings: unknown): Promise<Converted> {
  const config = source.checkpoint.check("config.json", Config, settings);
  const tensors = source.tensors.filter((tensor) => !isVision(tensor));
  return convertDecoder("llama", { ...source, tensors }, { ...config, ...config.text_config });
}

/** Converts its image encoder and connector into a projector. */
export async function convertIdefics3Projector(source: Source, settings: unknown): Promise<Converted> {
  const { scale_factor, text_config, vision_config: vision } = source.checkpoint.check("config.json", Config, settings);
  const preprocessor = await source.checkpoint.json("preprocessor_config.json", Preprocessor);
  const tensors = source.tensors.filter(isVision);
  return {
    keys: {
      "general.architecture": "clip",
      "general.type": "mmproj",
      "clip.has_vision_encoder": true,
      "clip.projector_type": "idefics3",
      "clip.use_gelu": true,
      "clip.vision.projection_dim": text_config.hidden_size,
      "clip.vision.projector.scale_factor": scale_factor,
      "clip.vision.image_size": vision.image_size,
      "clip.vision.patch_size": vision.patch_size,
      "clip.vision.embedding_length": vision.hidden_size,
      "clip.vision.feed_forward_length": vision.intermediate_size,
      "clip.vision.block_count": vision.num_hidden_layers,
      "clip.vision.attention.head_count": vision.num_attention_heads,
      "clip.vision.attention.layer_norm_epsilon": typed.f32(vision.layer_norm_eps),
      "clip.vision.image_mean": typed.array("f32", preprocessor.image_mean),
      "clip.vision.image_std": typed.array("f32", preprocessor.image_std),
      "clip.vision.preproc_image_size": preprocessor.size.longest_edge,
    },
    tensors: mapTensors({ ...source, tensors }, { names: NAMES, layers: vision.num_hidden_layers }),
  };
}
