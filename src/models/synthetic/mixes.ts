// The quantization type of each matrix of a generated model. The mixes imitate the files that people download.
import { Random } from "../../common/support/random.ts";
import { TENSOR_TYPES } from "../gguf/tensor-types.ts";
import type { QuantizationType } from "../quantize/types.ts";
import type { WeightType } from "./noise.ts";

export interface Mix {
  /** What `general.file_type` calls the file. */
  label: QuantizationType;
  /** The output matrix, or a tied embedding. */
  head: WeightType;
  embedding: WeightType;
  /** The type of a `kind` of matrix, such as `ffn_up`, in one of a model's `layers`. */
  typeOf(kind: string, layer: number, layers: number): WeightType;
}

/** Every matrix in one type. */
export function uniform(type: WeightType): Mix {
  const labels = { Q3_K: "Q3_K_S", Q4_K: "Q4_K_S", Q5_K: "Q5_K_S", MXFP4: "MXFP4_MOE" } as const;
  const label = type === "Q3_K" || type === "Q4_K" || type === "Q5_K" || type === "MXFP4" ? labels[type] : type;
  return { label, head: type, embedding: type, typeOf: () => type };
}

/** A mixture of experts in which only the experts have low-bit types. Everything else is Q8_0. */
export function smallExperts(label: QuantizationType, gateAndUp: WeightType, down: WeightType): Mix {
  function typeOf(kind: string): WeightType {
    if (kind === "ffn_down_exps") return down;
    return kind.endsWith("_exps") ? gateAndUp : "Q8_0";
  }
  return { ...uniform("Q8_0"), label, typeOf };
}

/** `mix`, but with types of their own for the kinds of matrices that match a pattern. */
export function except(mix: Mix, ...rules: [kinds: RegExp, type: WeightType][]): Mix {
  return {
    ...mix,
    typeOf: (kind, ...place) => rules.find(([kinds]) => kinds.test(kind))?.[1] ?? mix.typeOf(kind, ...place),
  };
}

/** llama.cpp's recipe: the first and last eighth of the layers, and every third between, have Q6_K down and V matrices. */
export const Q4_K_M: Mix = {
  label: "Q4_K_M",
  head: "Q6_K",
  embedding: "Q4_K",
  typeOf(kind, layer, layers) {
    const [from, until] = [Math.floor(layers / 8), Math.floor((7 * layers) / 8)];
    const favoured = layer < from || layer >= until || (layer - from) % 3 === 2;
    return favoured && (kind.startsWith("ffn_down") || kind === "attn_v") ? "Q6_K" : "Q4_K";
  },
};

/** How many of every hundred weights have each type, in the layers of Qwen3.8-27B's UD-Q4_K_XL. */
const DYNAMIC_COUNTS = [
  ["Q5_K", 49],
  ["IQ4_XS", 24],
  ["Q6_K", 10],
  ["Q4_K", 11],
  ["IQ4_NL", 2],
  ["Q3_K", 2],
  ["IQ3_S", 2],
] as const;
const DYNAMIC_TYPES = DYNAMIC_COUNTS.flatMap(([type, count]) => Array<WeightType>(count).fill(type));

/** The fractional parts of the golden ratio's multiples spread evenly, so any run of layers has about the right mix. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Unsloth's UD-Q4_K_XL of a dense model, in which a matrix's type varies from layer to layer. */
export const DYNAMIC_Q4_K_XL: Mix = {
  ...Q4_K_M,
  typeOf(kind, layer) {
    if (["ssm_alpha", "ssm_beta", "nextn.eh_proj"].includes(kind)) return "Q8_0";
    // Kernels can fuse the gate and up matrices only if they have the same type. Three layers in four are made to
    // match, so that both paths run.
    const sequence = kind === "ffn_up" && layer % 4 !== 3 ? "ffn_gate" : kind;
    const place = (new Random(sequence).fraction() + layer * GOLDEN_RATIO) % 1;
    return DYNAMIC_TYPES[Math.floor(place * DYNAMIC_TYPES.length)] ?? "Q5_K";
  },
};

/** The type that llama.cpp's quantizer falls back to when a row's length is not a multiple of 256. */
const SHORTER_BLOCKS: Partial<Record<WeightType, WeightType>> = {
  Q6_K: "Q8_0",
  Q5_K: "Q5_1",
  Q4_K: "Q5_0",
  Q3_K: "Q4_0",
  IQ4_XS: "IQ4_NL",
  IQ3_S: "IQ4_NL",
  Q2_K: "Q4_0",
  IQ2_XXS: "IQ4_NL",
};

/** `type`, or its fallback if a row of this length is not a whole number of its blocks. */
export function fitted(type: WeightType, rowLength: number): WeightType {
  return rowLength % TENSOR_TYPES[type].elements === 0 ? type : fitted(SHORTER_BLOCKS[type] ?? "F16", rowLength);
}
