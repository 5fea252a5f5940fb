import { type Blueprint, constant, linear, matrix, table, type Weight } from "./blueprint.ts";
import { encoder, TINY_ENCODER } from "./encoder.ts";
import type { Size } from "./transformer.ts";

const WIDTH = TINY_ENCODER.width;
const MELS = 128;

/** Whisper's encoder has a position for every second frame of 30 s. */
const POSITIONS = 1500;

/** Qwen2-Audio's projector: 750 tokens for each 30 s. */
export function qwen2AudioProjector({ width }: Size): Blueprint {
  // Whisper's keys have no bias.
  const attention = [
    matrix("attn_k", [WIDTH, WIDTH]),
    ...["attn_q", "attn_v"].flatMap((name) => linear(name, WIDTH, WIDTH)),
  ];
  return {
    architecture: "clip",
    settings: {
      has_audio_encoder: true,
      projector_type: "qwen2a",
      "audio.projection_dim": width,
      "audio.num_mel_bins": MELS,
      "audio.embedding_length": WIDTH,
      "audio.feed_forward_length": 2 * WIDTH,
      "audio.block_count": 1,
      "audio.attention.head_count": 2,
      "audio.attention.layer_norm_epsilon": 1e-5,
    },
    weights: [
      ...convolution("a.conv1d.1", MELS),
      ...convolution("a.conv1d.2", WIDTH),
      table("a.position_embd", WIDTH, POSITIONS, "F32"),
      ...encoder("a", attention),
      ...linear("mm.a.fc", WIDTH, width),
    ],
  };
}

function convolution(name: string, inputs: number): Weight[] {
  return [matrix(name, [3, inputs, WIDTH], 4 / Math.sqrt(inputs), "F16"), constant(`${name}.bias`, [1, WIDTH], 0)];
}
