import { type Static, Type } from "@sinclair/typebox";
import { type Entries, typed } from "../gguf/metadata.ts";
import { type Checkpoint, Count, Maybe } from "./checkpoint.ts";
import type { Converted } from "./tensors.ts";

/** `transformers` 4 wrote `rope_scaling` and `rope_theta`. Version 5 joins them in `rope_parameters`. */
export const RopeConfig = Type.Object({
  rope_theta: Maybe(Type.Number()),
  rope_scaling: Maybe(Type.Record(Type.String(), Type.Unknown())),
  rope_parameters: Maybe(Type.Record(Type.String(), Type.Unknown())),
  partial_rotary_factor: Maybe(Type.Literal(1)),
  rope_interleaved: Maybe(Type.Literal(false)),
});

const factor = Type.Number({ exclusiveMinimum: 0 });
const scaling = <Kind extends string, Fields extends Parameters<typeof Type.Object>[0]>(kind: Kind, fields: Fields) =>
  Type.Object({ kind: Type.Literal(kind), ...fields }, { additionalProperties: false });

const Scaling = Type.Union([
  scaling("default", {}),
  scaling("linear", { factor }),
  scaling("yarn", {
    factor,
    original_max_position_embeddings: Count,
    beta_fast: Maybe(factor),
    beta_slow: Maybe(factor),
  }),
  scaling("llama3", {
    factor,
    original_max_position_embeddings: Count,
    low_freq_factor: factor,
    high_freq_factor: factor,
  }),
]);

/** The keys, without their architecture, and the tensors that describe a model's rotary embedding. */
export function convertRope(checkpoint: Checkpoint, config: Static<typeof RopeConfig>, headSize: number): Converted {
  const { rope_type, type, rope_theta, ...fields } = config.rope_parameters ?? config.rope_scaling ?? {};
  if (fields.partial_rotary_factor === 1) delete fields.partial_rotary_factor;
  const { base, rope } = checkpoint.check("config.json", Type.Object({ base: factor, rope: Scaling }), {
    base: rope_theta ?? config.rope_theta ?? 10_000,
    rope: { kind: rope_type ?? type ?? "default", ...fields },
  });

  const metadata: Entries = [["rope.freq_base", typed.f32(base)]];
  if (rope.kind === "linear" || rope.kind === "yarn") {
    metadata.push(["rope.scaling.type", typed.string(rope.kind)], ["rope.scaling.factor", typed.f32(rope.factor)]);
  }
  if (rope.kind === "yarn") {
    metadata.push(["rope.scaling.original_context_length", typed.u32(rope.original_max_position_embeddings)]);
    if (rope.beta_fast) metadata.push(["rope.scaling.yarn_beta_fast", typed.f32(rope.beta_fast)]);
    if (rope.beta_slow) metadata.push(["rope.scaling.yarn_beta_slow", typed.f32(rope.beta_slow)]);
  }
  if (rope.kind !== "llama3") return { metadata, tensors: [] };
  const divisors = llama3Divisors(rope, base, headSize);
  const shape = [divisors.length];
  return { metadata, tensors: [{ name: "rope_freqs.weight", type: "F32", shape, chunks: () => [divisors] }] };
}

/**
 * Llama 3 keeps fast frequencies, slows the slow ones by `factor`, and blends those between. Each step rounds to
 * float32 as PyTorch's does, so that the result has the same bits as llama.cpp's converter gives.
 */
function llama3Divisors(rope: Extract<Static<typeof Scaling>, { kind: "llama3" }>, base: number, headSize: number) {
  const { low_freq_factor: low, high_freq_factor: high, original_max_position_embeddings: context } = rope;
  const { fround } = Math;
  const over = (number: number, divisor: number) => fround(fround(1 / divisor) * fround(number));
  return Float32Array.from({ length: headSize / 2 }, (_, pair) => {
    const frequency = over(1, fround(base ** fround((2 * pair) / headSize)));
    const turns = over(context, over(2 * Math.PI, frequency));
    if (turns > high) return 1;
    if (turns < low) return rope.factor;
    const kept = fround(fround(turns - low) / (high - low));
    return 1 / fround(fround(fround(1 - kept) / rope.factor) + kept);
  });
}
