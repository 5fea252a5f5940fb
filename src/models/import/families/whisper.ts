import { Type } from "@sinclair/typebox";
import { UserError } from "../../../common/support/errors.ts";
import type { TensorSource } from "../../gguf/write.ts";
import { WHISPER } from "../../task.ts";
import { Count, Layers, Size } from "../checkpoint.ts";
import { prefixed } from "../keys.ts";
import { mapTensors, relevant } from "../tensors.ts";
import { TokenizerFile } from "../tokenizer/files.ts";
import { byteLetter } from "../tokenizer/tokens.ts";
import type { Converted, Source } from "../weights.ts";
import { FREQUENCIES, melFilters } from "./mel-filters.ts";

const Config = Type.Object({
  vocab_size: Count,
  d_model: Size,
  num_mel_bins: Type.Integer({ minimum: 1, maximum: 1024 }),
  max_source_positions: Size,
  max_target_positions: Size,
  encoder_layers: Layers,
  decoder_layers: Layers,
  encoder_attention_heads: Size,
  decoder_attention_heads: Size,
});

const ATTENTION = { q_proj: "query", k_proj: "key", v_proj: "value", out_proj: "out" };

/** A Whisper checkpoint, with whisper.cpp's names for its tensors. `ffi/speech/gguf_stream.cpp` reads the result. */
export async function convertWhisper(source: Source, given: unknown): Promise<Converted> {
  const config = source.checkpoint.check("config.json", Config, given);
  if (source.type === "BF16") throw new UserError(`whisper.cpp has no BF16: ask for ${source.checkpoint.name}:F16`);
  const keys = prefixed(WHISPER, {
    vocab_size: config.vocab_size,
    embedding_length: config.d_model,
    mel_count: config.num_mel_bins,
    context_length: config.max_target_positions,
    block_count: config.decoder_layers,
    head_count: config.decoder_attention_heads,
    "encoder.context_length": config.max_source_positions,
    "encoder.block_count": config.encoder_layers,
    "encoder.head_count": config.encoder_attention_heads,
  });
  const filters = melFilters(config.num_mel_bins);
  const vocabulary = await vocabularyOf(source);
  return {
    keys: { "general.architecture": WHISPER, ...keys },
    tensors: [
      { name: "mel_filters", type: "F32", shape: [FREQUENCIES, config.num_mel_bins], chunks: () => [filters] },
      { name: "vocabulary", type: "I8", shape: [vocabulary.length], chunks: () => [vocabulary] },
      ...half(source, "encoder", config.encoder_layers, { conv1: "conv1", conv2: "conv2", layer_norm: "ln_post" }),
      ...half(source, "decoder", config.decoder_layers, {
        embed_tokens: "token_embedding",
        layer_norm: "ln",
        ...attention("encoder_attn", "cross_attn"),
      }),
    ],
  };
}

function attention(theirs: string, ours: string): Record<string, string> {
  const matrices = Object.entries(ATTENTION).map(([from, to]) => [
    `layers.#.${theirs}.${from}`,
    `blocks.#.${ours}.${to}`,
  ]);
  return { ...Object.fromEntries(matrices), [`layers.#.${theirs}_layer_norm`]: `blocks.#.${ours}_ln` };
}

function half(source: Source, side: string, layers: number, own: Record<string, string>): TensorSource[] {
  const names = {
    ...own,
    ...attention("self_attn", "attn"),
    embed_positions: "position_embd",
    "layers.#.fc1": "blocks.#.mlp.0",
    "layers.#.fc2": "blocks.#.mlp.2",
    "layers.#.final_layer_norm": "blocks.#.mlp_ln",
  };
  const ofSide = source.tensors.filter(({ name }) => name.startsWith(`model.${side}.`));
  // The convolutions are flattened to matrices, so that they are converted to the same type as the other weights.
  const tensors = relevant(ofSide, /^model\.\w+\./, /^$/);
  const flat = tensors.map((tensor) => ({
    ...tensor,
    shape: tensor.shape.length === 3 ? [1, tensor.shape.reduce((a, b) => a * b)] : tensor.shape,
  }));
  return mapTensors({ ...source, tensors: flat }, { names, layers }).map((tensor) => {
    const kernel = tensor.name.startsWith("conv") ? tensors.find(({ name }) => name === tensor.name)?.shape : undefined;
    return {
      ...tensor,
      name: `${side}.${tensor.name.replace("position_embd.weight", "positional_embedding")}`,
      shape: !kernel ? tensor.shape : kernel.length === 1 ? [1, ...kernel] : kernel.toReversed(),
    };
  });
}

/** whisper.cpp reads a count, and then each token's length and bytes. It adds the special tokens itself. */
async function vocabularyOf({ checkpoint }: Source): Promise<Uint8Array> {
  const { model } = await checkpoint.json("tokenizer.json", TokenizerFile);
  const bytesByLetter = new Map(Array.from({ length: 256 }, (_, byte) => [byteLetter(byte), byte]));
  const tokens = Object.entries(model.vocab)
    .sort(([, a], [, b]) => a - b)
    .map(([spelling]) => Uint8Array.from(spelling, (letter) => bytesByLetter.get(letter) ?? letter.charCodeAt(0)));
  const length = (count: number) => new Uint8Array(Uint32Array.of(count).buffer);
  return Buffer.concat([length(tokens.length), ...tokens.flatMap((bytes) => [length(bytes.length), bytes])]);
}
