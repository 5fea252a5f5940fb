import { type Blueprint, constant, linear, matrix, norm, type Setting, table, type Weight } from "./blueprint.ts";
import { encoder, WIDTH } from "./encoder.ts";
import { qwen3, type Size } from "./transformer.ts";

const PATCH = 8;
const IMAGE = 64;

/** Qwen3-VL's text model, in which an image takes fewer positions than cells (M-RoPE). */
export function qwen3vl(size: Size, tokens: number): Blueprint {
  const { settings, weights } = qwen3(size, tokens);
  return { architecture: "qwen3vl", settings: { ...settings, "rope.dimension_sections": [12, 10, 10, 0] }, weights };
}

/** Qwen3-VL's projector: a token for each 16 by 16 pixels, from 4 to 256 of them. */
export function qwen3vlProjector({ width }: Size): Blueprint {
  const tokenPixels = (2 * PATCH) ** 2;
  return projector(
    {
      projector_type: "qwen3vl_merger",
      "vision.projection_dim": width,
      "vision.spatial_merge_size": 2,
      "vision.image_min_pixels": 4 * tokenPixels,
      "vision.image_max_pixels": 256 * tokenPixels,
    },
    linear("attn_qkv", WIDTH, 3 * WIDTH),
    [patches("v.patch_embd.weight.1"), ...linear("mm.0", 4 * WIDTH, width), ...linear("mm.2", width, width)],
  );
}

/** Gemma 3's projector: 16 tokens an image, which attend to each other in both directions. */
export function gemma3Projector({ width }: Size): Blueprint {
  return projector(
    { projector_type: "gemma3", "vision.projection_dim": width, "vision.projector.scale_factor": 2 },
    ["attn_q", "attn_k", "attn_v"].flatMap((name) => linear(name, WIDTH, WIDTH)),
    [norm("mm.soft_emb_norm", WIDTH), matrix("mm.input_projection", [width, WIDTH], 1, "F32")],
  );
}

function projector(settings: Record<string, Setting>, attention: Weight[], rest: Weight[]): Blueprint {
  return {
    architecture: "clip",
    settings: {
      has_vision_encoder: true,
      use_gelu: true,
      "vision.image_size": IMAGE,
      "vision.patch_size": PATCH,
      "vision.embedding_length": WIDTH,
      "vision.feed_forward_length": 2 * WIDTH,
      "vision.block_count": 1,
      "vision.attention.head_count": 2,
      "vision.attention.layer_norm_epsilon": 1e-6,
      "vision.image_mean": [0.5, 0.5, 0.5],
      "vision.image_std": [0.5, 0.5, 0.5],
      ...settings,
    },
    weights: [
      patches("v.patch_embd.weight"),
      constant("v.patch_embd.bias", [WIDTH], 0),
      table("v.position_embd", WIDTH, (IMAGE / PATCH) ** 2, "F32"),
      ...encoder("v", attention),
      ...rest,
    ],
  };
}

function patches(name: string): Weight {
  return { kind: "random", name, shape: [PATCH, PATCH, 3, WIDTH], deviation: 1 / PATCH, type: "F32" };
}
