import {
  type Blueprint,
  constant,
  linear,
  matrix,
  norm,
  type Setting,
  table,
  vector,
  type Weight,
} from "./blueprint.ts";
import { type EncoderSize, encoder, TINY_ENCODER } from "./encoder.ts";
import { qwen3, type Size } from "./transformer.ts";

/** An image encoder's size. `patch` and `image` are sides in pixels. */
export interface VisionSize extends EncoderSize {
  patch: number;
  image: number;
}

const TINY_VISION: VisionSize = { ...TINY_ENCODER, patch: 8, image: 64 };

/** Qwen3-VL's text model, in which an image takes fewer positions than cells (M-RoPE). */
export function qwen3vl(size: Size, tokens: number): Blueprint {
  const { settings, weights } = qwen3(size, tokens);
  const sections = [12, 10, 10, 0].map((pairs) => (pairs * size.headSize) / 64);
  return { architecture: "qwen3vl", settings: { ...settings, "rope.dimension_sections": sections }, weights };
}

/** Qwen3-VL's projector: a token for each two by two patches, from 4 to `mostTokens` of them. */
export function qwen3vlProjector({ width }: Pick<Size, "width">, size = TINY_VISION, mostTokens = 256): Blueprint {
  const tokenPixels = (2 * size.patch) ** 2;
  return projector(
    size,
    {
      projector_type: "qwen3vl_merger",
      "vision.projection_dim": width,
      "vision.spatial_merge_size": 2,
      "vision.image_min_pixels": 4 * tokenPixels,
      "vision.image_max_pixels": mostTokens * tokenPixels,
    },
    linear("attn_qkv", size.width, 3 * size.width),
    [patches("v.patch_embd.weight.1", size), ...linear("mm.0", 4 * size.width, width), ...linear("mm.2", width, width)],
  );
}

/** Gemma 3's projector: 16 tokens an image, which attend to each other in both directions. */
export function gemma3Projector({ width }: Size): Blueprint {
  const size = TINY_VISION;
  return projector(
    size,
    { projector_type: "gemma3", "vision.projection_dim": width, "vision.projector.scale_factor": 2 },
    ["attn_q", "attn_k", "attn_v"].flatMap((name) => linear(name, size.width, size.width)),
    [norm("mm.soft_emb_norm", size.width), matrix("mm.input_projection", [width, size.width], 1, "F32")],
  );
}

/** DeepSeek V4's projector: a token for each three by three patches, among padding that depends on the image's place. */
export function deepseek4Projector({ width }: Size): Blueprint {
  const size = TINY_VISION;
  const markers = ["image_newline", "token_embd.img_start", "token_embd.img_end", "token_embd.img_pad"];
  return projector(
    size,
    {
      projector_type: "deepseek4v",
      "vision.projection_dim": width,
      "vision.projector.scale_factor": 3,
      "vision.image_min_pixels": (6 * size.patch) ** 2,
    },
    ["attn_q", "attn_k", "attn_v"].flatMap((name) => linear(name, size.width, size.width)),
    [
      ...linear("mm.1", 9 * size.width, width),
      ...linear("mm.2", width, width),
      ...markers.map((name) => vector(`v.${name}`, [width], 1)),
    ],
  );
}

function projector(
  size: VisionSize,
  settings: Record<string, Setting>,
  attention: Weight[],
  rest: Weight[],
): Blueprint {
  return {
    architecture: "clip",
    settings: {
      has_vision_encoder: true,
      use_gelu: true,
      "vision.image_size": size.image,
      "vision.patch_size": size.patch,
      "vision.embedding_length": size.width,
      "vision.feed_forward_length": size.feedForward,
      "vision.block_count": size.layers,
      "vision.attention.head_count": size.heads,
      "vision.attention.layer_norm_epsilon": 1e-6,
      "vision.image_mean": [0.5, 0.5, 0.5],
      "vision.image_std": [0.5, 0.5, 0.5],
      ...settings,
    },
    weights: [
      patches("v.patch_embd.weight", size),
      constant("v.patch_embd.bias", [size.width], 0),
      table("v.position_embd", size.width, (size.image / size.patch) ** 2, "F32"),
      ...encoder("v", attention, size),
      ...rest,
    ],
  };
}

function patches(name: string, size: VisionSize): Weight {
  return {
    kind: "random",
    name,
    shape: [size.patch, size.patch, 3, size.width],
    deviation: 1 / size.patch,
    type: "F32",
  };
}
