import { type Static, Type } from "@sinclair/typebox";
import { typed } from "../gguf/metadata.ts";
import { type Checkpoint, Count, Maybe } from "./checkpoint.ts";
import type { Keys } from "./keys.ts";
import { vectorOf } from "./tensor-math.ts";
import { type Converted, sourceOf } from "./weights.ts";

/** `transformers` 4 wrote `rope_scaling` and `rope_theta`. Version 5 joins them in `rope_parameters`. */
export const PartialRopeConfig = Type.Object({
  rope_theta: Maybe(Type.Number()),
  rope_scaling: Maybe(Type.Record(Type.String(), Type.Unknown())),
  rope_parameters: Maybe(Type.Record(Type.String(), Type.Unknown())),
  partial_rotary_factor: Maybe(Type.Number()),
  rope_interleaved: Maybe(Type.Literal(false)),
});
export const RopeConfig = Type.Object({
  ...PartialRopeConfig.properties,
  partial_rotary_factor: Maybe(Type.Literal(1)),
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
    // llama.cpp always rounds the ends of YaRN's blended range, so a few frequencies differ slightly if this is false.
    truncate: Maybe(Type.Boolean()),
  }),
  scaling("llama3", {
    factor,
    original_max_position_embeddings: Count,
    low_freq_factor: factor,
    high_freq_factor: factor,
  }),
]);

const Common = Type.Object({ base: factor, rotatedShare: Type.Optional(Type.Number({ minimum: 0, maximum: 1 })) });

/** A rotary embedding's settings, wherever the file keeps them. `scaling` is unchecked. */
export function ropeFields(checkpoint: Checkpoint, config: Static<typeof PartialRopeConfig>) {
  const { rope_type, type, rope_theta, partial_rotary_factor, ...fields } =
    config.rope_parameters ?? config.rope_scaling ?? {};
  const common = checkpoint.check("config.json", Common, {
    base: rope_theta ?? config.rope_theta ?? 10_000,
    rotatedShare: partial_rotary_factor ?? config.partial_rotary_factor ?? undefined,
  });
  const scaling: Record<string, unknown> = { kind: rope_type ?? type ?? "default", ...fields };
  return { ...common, scaling };
}

/** The GGUF keys (without the architecture's prefix) and tensors for a rotary embedding that covers whole heads. */
export function convertRope(checkpoint: Checkpoint, config: Static<typeof RopeConfig>, headSize: number): Converted {
  const { base, rotatedShare = 1, scaling } = ropeFields(checkpoint, config);
  if (rotatedShare !== 1) throw checkpoint.unknown(`${rotatedShare} as partial_rotary_factor in config.json`);
  return scaledRope(checkpoint, base, scaling, headSize);
}

export function scaledRope(checkpoint: Checkpoint, base: number, given: unknown, headSize: number): Converted {
  const { rope } = checkpoint.check("config.json", Type.Object({ rope: Scaling }), { rope: given });
  const keys: Keys = { "rope.freq_base": typed.f32(base) };
  if (rope.kind === "linear" || rope.kind === "yarn") {
    keys["rope.scaling.type"] = rope.kind;
    keys["rope.scaling.factor"] = typed.f32(rope.factor);
  }
  if (rope.kind === "yarn") {
    keys["rope.scaling.original_context_length"] = rope.original_max_position_embeddings;
    if (rope.beta_fast) keys["rope.scaling.yarn_beta_fast"] = typed.f32(rope.beta_fast);
    if (rope.beta_slow) keys["rope.scaling.yarn_beta_slow"] = typed.f32(rope.beta_slow);
  }
  if (rope.kind !== "llama3") return { keys, tensors: [] };
  return { keys, tensors: [sourceOf("rope_freqs.weight", vectorOf(llama3Divisors(rope, base, headSize)), "F32")] };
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
