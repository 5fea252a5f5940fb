import { UserError } from "../../common/support/errors.ts";
import { MiB } from "../../common/support/units.ts";
import { tensorBytes } from "../gguf/tensor-types.ts";
import type { TensorSource } from "../gguf/write.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { convertFloats, type FloatType, isFloatType } from "./floats.ts";
import type { StoredTensor } from "./safetensors.ts";
import type { Tensor } from "./tensor-math.ts";

/** What a family converts from. `type` is what its matrices become. */
export interface Source {
  checkpoint: Checkpoint;
  tensors: StoredTensor[];
  type: FloatType;
}

const CHUNK_BYTES = 8 * MiB;

/** Matrices that are small and touchy, or that llama.cpp reads only as F32. */
const KEPT_WIDE = /ffn_gate_inp|ssm_conv1d|ssm_norm|zaya_router|cca_conv_grp/;

/**
 * For a family whose layers differ from one another: it takes each of a checkpoint's tensors by name, and puts what
 * llama.cpp wants. One that is missing, or that is never taken, refuses the model.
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

  /** llama.cpp checks every shape as it loads, so `shape` is for a tensor that is to be rearranged. */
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

  /** Passes over the tensors that start with `prefix`. */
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

  /** Takes and puts whole names. */
  copy(names: Record<string, string>, change = (tensor: Tensor) => tensor): void {
    for (const [from, to] of Object.entries(names)) this.put(to, change(this.take(from)));
  }

  /** The same for names that end in `.weight` on both sides, given without it. */
  copyWeights(names: Record<string, string>, change?: (tensor: Tensor) => Tensor): void {
    for (const [from, to] of Object.entries(names)) this.copy({ [`${from}.weight`]: `${to}.weight` }, change);
  }

  /** And for those that also have a `.bias`. */
  copyLinears(names: Record<string, string>): void {
    this.copyWeights(names);
    for (const [from, to] of Object.entries(names)) this.copy({ [`${from}.bias`]: `${to}.bias` });
  }

  /** The embedding and the head. llama.cpp takes the embedding for a missing head, as is right for tied ones. */
  copyEnds(tied: boolean | null | undefined): void {
    this.copyWeights({ embed_tokens: "token_embd" });
    if (!tied || this.has("lm_head.weight")) this.copyWeights({ lm_head: "output" });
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
