import { UserError } from "../../common/support/errors.ts";
import { MiB } from "../../common/support/units.ts";
import { tensorBytes } from "../gguf/tensor-types.ts";
import type { TensorSource } from "../gguf/write.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { convertFloats, type FloatType, isFloatType } from "./floats.ts";
import type { Keys } from "./keys.ts";
import type { StoredTensor } from "./safetensors.ts";
import type { Tensor } from "./tensor-math.ts";

/** What a family converts from. `type` is what its matrices become. */
export interface Source {
  checkpoint: Checkpoint;
  tensors: StoredTensor[];
  type: FloatType;
}

/** The content of one GGUF file. */
export interface Converted {
  keys: Keys;
  tensors: TensorSource[];
}

const CHUNK_BYTES = 8 * MiB;

/** Matrices that stay F32: they are small and sensitive to rounding, or llama.cpp reads only that type. */
const KEPT_WIDE = /ffn_gate_inp|ssm_conv1d|ssm_norm|zaya_router|cca_conv_grp/;

/**
 * Converts the tensors of a family whose layers differ from one another. The family takes each of the checkpoint's
 * tensors by name, and puts the tensors that llama.cpp expects. The model is refused if a tensor is missing, or is
 * never taken.
 */
export class Weights {
  constructor(
    private readonly source: Source,
    private readonly left = new Map(source.tensors.map((tensor) => [tensor.name, tensor])),
    private readonly made: TensorSource[] = [],
    private readonly prefixes = { from: "", to: "" },
  ) {}

  /** The same weights, with these prefixes on the checkpoint's names and on GGUF's. */
  within(from: string, to = ""): Weights {
    const prefixes = { from: this.prefixes.from + from, to: this.prefixes.to + to };
    return new Weights(this.source, this.left, this.made, prefixes);
  }

  layer(index: number): Weights {
    return this.within(`layers.${index}.`, `blk.${index}.`);
  }

  has(name: string): boolean {
    return this.left.has(this.prefixes.from + name);
  }

  /** Takes a tensor as it is stored. Give `shape` only if it will be rearranged, since llama.cpp checks the rest. */
  takeStored(name: string, shape?: number[]): StoredTensor {
    const { checkpoint } = this.source;
    const full = this.prefixes.from + name;
    const stored = this.left.get(full);
    if (!stored) throw new UserError(`${checkpoint.name} has no weights for ${full}: copy the whole checkpoint`);
    if (shape && `${shape}` !== `${stored.shape}`) {
      throw checkpoint.unknown(`the shape [${stored.shape}] of ${full}, where config.json gives [${shape}]`);
    }
    this.left.delete(full);
    return stored;
  }

  take(name: string, shape?: number[]): Tensor {
    return readable(this.source.checkpoint, this.takeStored(name, shape));
  }

  /** A stack, such as a layer's experts, as one tensor for each of its entries. */
  takeEach(name: string, shape: number[]): Tensor[] {
    return unstacked(this.takeStored(name, shape)).map((each) => readable(this.source.checkpoint, each));
  }

  /** Drops the tensors whose names start with `prefix`, so that they do not count as never taken. */
  skip(prefix: string): void {
    for (const name of this.left.keys()) if (name.startsWith(this.prefixes.from + prefix)) this.left.delete(name);
  }

  put(name: string, tensor: Tensor, type?: FloatType): void {
    const narrow = tensor.shape.length > 1 && name.endsWith(".weight") && !KEPT_WIDE.test(name);
    this.add(sourceOf(name, tensor, type ?? (narrow ? this.source.type : "F32")));
  }

  add(tensor: TensorSource): void {
    this.made.push({ ...tensor, name: this.prefixes.to + tensor.name });
  }

  /** Copies tensors, given a map from their names in the checkpoint to their names in GGUF. */
  copy(names: Record<string, string>, change = (tensor: Tensor) => tensor): void {
    for (const [from, to] of Object.entries(names)) this.put(to, change(this.take(from)));
  }

  /** Like `copy`, but it adds `.weight` to both names. */
  copyWeights(names: Record<string, string>, change?: (tensor: Tensor) => Tensor): void {
    for (const [from, to] of Object.entries(names)) this.copy({ [`${from}.weight`]: `${to}.weight` }, change);
  }

  /** Like `copyWeights`, but it also copies each `.bias`. */
  copyLinears(names: Record<string, string>): void {
    this.copyWeights(names);
    for (const [from, to] of Object.entries(names)) this.copy({ [`${from}.bias`]: `${to}.bias` });
  }

  finish(): TensorSource[] {
    const [stray] = this.left.keys();
    if (stray) throw this.source.checkpoint.unknown(`its tensor ${stray}`);
    return this.made;
  }
}

export function sourceOf(name: string, tensor: Tensor, type: FloatType): TensorSource {
  return { name, type, shape: tensor.shape.toReversed(), chunks: () => tensor.chunks(type) };
}

export function unstacked({ shape: [count = 0, ...shape], data, ...rest }: StoredTensor): StoredTensor[] {
  const bytes = data.size / count;
  return Array.from({ length: count }, (_, at) => ({ ...rest, shape, data: data.slice(at * bytes, (at + 1) * bytes) }));
}

/** A stored tensor, which streams a few MiB at a time. */
export function readable(checkpoint: Checkpoint, { name, type: from, shape, data }: StoredTensor): Tensor {
  if (!isFloatType(from)) throw checkpoint.unknown(`the type ${from} of ${name}`);
  if (data.size !== tensorBytes(from, shape)) {
    throw new UserError(`${name} of ${checkpoint.name} is damaged: its size does not fit its shape`);
  }
  return {
    shape,
    async *chunks(to) {
      for (let at = 0; at < data.size; at += CHUNK_BYTES) {
        yield convertFloats(await data.slice(at, Math.min(at + CHUNK_BYTES, data.size)).arrayBuffer(), from, to);
      }
    },
  };
}
