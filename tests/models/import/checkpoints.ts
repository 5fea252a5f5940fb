import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { convertFloats, type FloatType } from "../../../src/models/import/floats.ts";
import { TokenType } from "../../../src/models/import/tokenizer/tokens.ts";

interface Recipe {
  /** One of the real vocabularies in llama.cpp's source. */
  vocabulary: "qwen2" | "llama-bpe" | "llama-spm";
  type: FloatType;
  shards: number;
  config: Record<string, unknown> & { architectures: [string]; head_dim?: number };
}

const LLAMA = { architectures: ["LlamaForCausalLM"] as [string], model_type: "llama" };

/** Tiny checkpoints with seeded random weights, laid out as the real ones of each family are. */
export const RECIPES = {
  qwen2: {
    vocabulary: "qwen2",
    type: "F16",
    shards: 1,
    config: {
      architectures: ["Qwen2ForCausalLM"],
      model_type: "qwen2",
      rope_theta: 1e6,
      rope_scaling: { type: "yarn", factor: 4, original_max_position_embeddings: 32768 },
      tie_word_embeddings: true,
    },
  },
  qwen3: {
    vocabulary: "qwen2",
    type: "BF16",
    shards: 3,
    config: {
      architectures: ["Qwen3ForCausalLM"],
      model_type: "qwen3",
      head_dim: 32,
      rope_parameters: { rope_type: "default", rope_theta: 1e6 },
    },
  },
  llama3: {
    vocabulary: "llama-bpe",
    type: "BF16",
    shards: 1,
    config: {
      ...LLAMA,
      head_dim: 128,
      rope_theta: 500_000,
      rope_scaling: {
        rope_type: "llama3",
        factor: 8,
        low_freq_factor: 1,
        high_freq_factor: 4,
        original_max_position_embeddings: 8192,
      },
    },
  },
  llama2: {
    vocabulary: "llama-spm",
    type: "F32",
    shards: 1,
    config: { ...LLAMA, rope_theta: 10_000, rope_scaling: { type: "linear", factor: 2 } },
  },
} satisfies Record<string, Recipe>;

export type Generated = keyof typeof RECIPES;

const [WIDTH, HIDDEN, HEADS, KEY_HEADS, LAYERS] = [32, 64, 4, 2, 2];

/** Writes a generated checkpoint into `parent` and returns its folder. `mostTokens` cuts its vocabulary short. */
export async function generateCheckpoint(name: Generated, parent: string, mostTokens?: number): Promise<string> {
  const recipe: Recipe = RECIPES[name];
  const folder = join(parent, name);
  await mkdir(folder, { recursive: true });
  const save = (file: string, value: unknown) => Bun.write(join(folder, file), JSON.stringify(value));

  const { files, size } = await tokenizerFiles(recipe.vocabulary, mostTokens);
  for (const [file, content] of Object.entries(files)) {
    await (content instanceof Uint8Array ? Bun.write(join(folder, file), content) : save(file, content));
  }
  await save("generation_config.json", { temperature: 0.6, top_k: 20, top_p: 0.95 });
  await save("config.json", {
    vocab_size: size,
    hidden_size: WIDTH,
    intermediate_size: HIDDEN,
    num_attention_heads: HEADS,
    num_key_value_heads: KEY_HEADS,
    num_hidden_layers: LAYERS,
    max_position_embeddings: 131072,
    rms_norm_eps: 1e-6,
    hidden_act: "silu",
    tie_word_embeddings: false,
    ...recipe.config,
  });

  const shapes = Object.entries(shapesOf(recipe, size));
  const fileOf = (index: number) =>
    recipe.shards === 1
      ? "model.safetensors"
      : `model-0000${(index % recipe.shards) + 1}-of-0000${recipe.shards}.safetensors`;
  for (const [file, tensors] of Map.groupBy(shapes, (_, index) => fileOf(index))) {
    await Bun.write(join(folder, file), safetensors(tensors, recipe.type));
  }
  const weight_map = Object.fromEntries(shapes.map(([tensor], index) => [tensor, fileOf(index)]));
  if (recipe.shards > 1) await save("model.safetensors.index.json", { metadata: {}, weight_map });
  return folder;
}

function shapesOf({ config }: Recipe, vocabulary: number): Record<string, number[]> {
  const head = config.head_dim ?? WIDTH / HEADS;
  const [queries, keys] = [HEADS * head, KEY_HEADS * head];
  const layer = {
    "input_layernorm.weight": [WIDTH],
    "post_attention_layernorm.weight": [WIDTH],
    "self_attn.q_proj.weight": [queries, WIDTH],
    "self_attn.k_proj.weight": [keys, WIDTH],
    "self_attn.v_proj.weight": [keys, WIDTH],
    "self_attn.o_proj.weight": [WIDTH, queries],
    "mlp.gate_proj.weight": [HIDDEN, WIDTH],
    "mlp.up_proj.weight": [HIDDEN, WIDTH],
    "mlp.down_proj.weight": [WIDTH, HIDDEN],
    ...(config.model_type === "qwen2" && {
      "self_attn.q_proj.bias": [queries],
      "self_attn.k_proj.bias": [keys],
      "self_attn.v_proj.bias": [keys],
    }),
    ...(config.model_type === "qwen3" && { "self_attn.q_norm.weight": [head], "self_attn.k_norm.weight": [head] }),
  };
  const layers = Array.from({ length: LAYERS }, (_, index) =>
    Object.entries(layer).map(([name, shape]) => [`model.layers.${index}.${name}`, shape]),
  );
  return {
    "model.embed_tokens.weight": [vocabulary, WIDTH],
    "model.norm.weight": [WIDTH],
    ...(!config.tie_word_embeddings && { "lm_head.weight": [vocabulary, WIDTH] }),
    ...Object.fromEntries(layers.flat()),
  };
}

/** Numbers from -0.5 to 0.5 that depend on the name alone. */
export function seededValues(name: string, shape: number[]): Float64Array {
  let state = Bun.hash.crc32(name);
  return Float64Array.from({ length: shape.reduce((a, b) => a * b, 1) }, () => {
    state = Math.imul(state, 1664525) + 1013904223;
    return (state | 0) / 2 ** 32;
  });
}

export function safetensors(tensors: [string, number[]][], dtype: FloatType): Buffer {
  const dataOf = (name: string, shape: number[]) =>
    convertFloats(Float32Array.from(seededValues(name, shape)).buffer, "F32", dtype);
  return packSafetensors(tensors.map(([name, shape]) => ({ name, shape, dtype, data: dataOf(name, shape) })));
}

export function packSafetensors(tensors: { name: string; shape: number[]; dtype: string; data: NodeJS.TypedArray }[]) {
  const header: Record<string, unknown> = { __metadata__: { format: "pt" } };
  let offset = 0;
  const data = tensors.map(({ name, shape, dtype, data }) => {
    header[name] = { dtype, shape, data_offsets: [offset, offset + data.byteLength] };
    offset += data.byteLength;
    return Buffer.from(data.buffer);
  });
  const text = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(text.length)).buffer), text, ...data]);
}

export async function tokenizerFiles(vocabulary: Recipe["vocabulary"], mostTokens?: number) {
  const { metadata } = await readGguf(join(await pristineSource(), `models/ggml-vocab-${vocabulary}.gguf`));
  const column = (key: string) => metadata.array(`tokenizer.ggml.${key}`)?.slice(0, mostTokens) ?? [];
  const [types, scores] = [column("token_type"), column("scores")];
  const tokens = column("tokens").map((text, id) => ({
    id,
    text: `${text}`,
    type: Number(types[id]),
    score: Number(scores[id]),
  }));
  const chat_template = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}";
  // A whole vocabulary has unused rows for the token that is added below.
  const size = tokens.length + (mostTokens ? 1 : 0);
  if (vocabulary === "llama-spm") {
    const config = { bos_token: "<s>", eos_token: "</s>", unk_token: "<unk>", add_bos_token: true, chat_template };
    return { size, files: { "tokenizer.model": sentencePieceModel(tokens), "tokenizer_config.json": config } };
  }

  const llama = vocabulary === "llama-bpe";
  const trained = tokens.filter(({ type }) => type === TokenType.normal);
  const flags = { single_word: false, lstrip: false, rstrip: false, normalized: false };
  const added = tokens
    .filter(({ type }) => type === TokenType.control)
    .map(({ id, text }) => ({ id, content: text, special: true, ...flags }));
  if (!llama) added.push({ id: trained.length + added.length, content: "<think>", special: false, ...flags });
  const digits = llama ? String.raw`\p{N}{1,3}` : String.raw`\p{N}`;
  const Regex = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
  const bytes = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: false };
  const bos = "<|begin_of_text|>";
  const [start, a, b] = [
    { SpecialToken: { id: bos, type_id: 0 } },
    ...["A", "B"].map((id) => ({ Sequence: { id, type_id: 0 } })),
  ];
  const template = {
    type: "TemplateProcessing",
    single: [start, a],
    pair: [start, a, start, b],
    special_tokens: { [bos]: { id: bos, ids: [128000], tokens: [bos] } },
  };
  const tokenizer = {
    version: "1.0",
    added_tokens: added,
    normalizer: llama ? null : { type: "NFC" },
    pre_tokenizer: {
      type: "Sequence",
      pretokenizers: [{ type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false }, bytes],
    },
    post_processor: llama ? { type: "Sequence", processors: [bytes, template] } : bytes,
    decoder: bytes,
    model: {
      type: "BPE",
      ignore_merges: llama,
      vocab: Object.fromEntries(trained.map(({ id, text }) => [text, id])),
      merges: column("merges").map((merge) => (llama ? merge : `${merge}`.split(" "))),
    },
  };
  const config = llama
    ? { tokenizer_class: "PreTrainedTokenizerFast", bos_token: bos, eos_token: "<|end_of_text|>" }
    : { tokenizer_class: "Qwen2Tokenizer", eos_token: "<|im_end|>", pad_token: "<|endoftext|>", add_bos_token: false };
  return { size, files: { "tokenizer.json": tokenizer, "tokenizer_config.json": { ...config, chat_template } } };
}

function sentencePieceModel(tokens: { text: string; type: number; score: number }[]): Buffer {
  const message = (tag: number, ...parts: Uint8Array[]) => {
    const body = Buffer.concat(parts);
    return Buffer.concat([Uint8Array.of(tag, body.length), body]);
  };
  const pieces = tokens.map(({ text, type, score }) =>
    message(
      0x0a,
      message(0x0a, Buffer.from(text)),
      Uint8Array.of(0x15),
      Buffer.from(Float32Array.of(score).buffer),
      Uint8Array.of(0x18, type),
    ),
  );
  // The trainer's settings: model_type (field 3) is BPE, and byte_fallback (field 35) is on.
  return Buffer.concat([...pieces, message(0x12, Uint8Array.of(0x18, 2, 0x98, 0x02, 1))]);
}
