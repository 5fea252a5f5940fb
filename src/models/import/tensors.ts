import { UserError } from "../../common/support/errors.ts";
import type { TensorSource } from "../gguf/write.ts";
import type { StoredTensor } from "./safetensors.ts";
import { interleaved } from "./tensor-math.ts";
import { readable, type Source, sourceOf } from "./weights.ts";

/** How a family's tensors are named in GGUF. Names leave out `.weight` and `.bias`, and `#` is the layer's number. */
interface Naming {
  names: Record<string, string>;
  layers: number;
  /** GGUF names that a model of the family may lack. */
  optional?: string[];
  /** For a tensor whose rotary halves must be interleaved, its number of heads. */
  heads?: Record<string, number>;
}

/** Renames and converts tensors. It refuses the model if a tensor has no name here, or if a required one is missing. */
export function mapTensors({ checkpoint, tensors, type }: Source, naming: Naming): TensorSource[] {
  const mapped = tensors.map((tensor): TensorSource => {
    const [, stem = "", suffix] = /^(.*)\.(weight|bias)$/.exec(tensor.name) ?? [];
    const target = naming.names[stem.replace(/\.\d+\./, ".#.")];
    if (typeof target !== "string") throw checkpoint.unknown(`its tensor ${tensor.name}`);
    const stored = readable(checkpoint, tensor);
    const to = tensor.shape.length === 2 && !/position_embd|token_types/.test(target) ? type : "F32";
    const heads = naming.heads?.[target];
    if (heads && (!tensor.shape[0] || tensor.shape[0] % (2 * heads) !== 0)) {
      throw checkpoint.unknown(`${heads} heads in config.json, which do not divide ${tensor.name}`);
    }
    const name = `${target.replace("#", /\.(\d+)\./.exec(stem)?.[1] ?? "")}.${suffix}`;
    return sourceOf(name, heads ? interleaved(stored, heads) : stored, to);
  });

  const present = new Set(mapped.map(({ name }) => name));
  const missing = expectedNames(naming).find((name) => !present.has(name));
  if (missing) throw new UserError(`${checkpoint.name} has no weights for ${missing}: copy the whole checkpoint`);
  return mapped.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** Strips `prefix` from the tensors' names, and drops the tensors that `unused` matches. */
export function relevant(tensors: StoredTensor[], prefix: RegExp, unused: RegExp): StoredTensor[] {
  return tensors
    .map((tensor) => ({ ...tensor, name: tensor.name.replace(prefix, "") }))
    .filter(({ name }) => !unused.test(name));
}

function expectedNames({ names, layers, optional = [] }: Naming): string[] {
  return Object.values(names)
    .filter((name) => !optional.includes(name))
    .flatMap((name) => Array.from({ length: layers }, (_, layer) => `${name.replace("#", `${layer}`)}.weight`));
}
