import { UserError } from "../../support/errors.ts";
import { MiB } from "../../support/units.ts";
import type { Entries } from "../gguf/metadata.ts";
import { tensorBytes } from "../gguf/tensor-types.ts";
import type { TensorSource } from "../gguf/write.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { convertFloats, type FloatType, isFloatType } from "./floats.ts";
import type { StoredTensor } from "./safetensors.ts";

const CHUNK_BYTES = 8 * MiB;

/** What a family converts from. `type` is what its matrices become. */
export interface Source {
  checkpoint: Checkpoint;
  tensors: StoredTensor[];
  type: FloatType;
}

/** The content of one GGUF file. */
export interface Converted {
  metadata: Entries;
  tensors: TensorSource[];
}

/** How a family's tensors are named in GGUF. Names leave out `.weight` and `.bias`, and `#` is the layer's number. */
export interface Naming {
  names: Record<string, string>;
  layers: number;
  /** GGUF names that a model of the family may lack. */
  optional?: string[];
  /** For a tensor whose rotary halves must be interleaved, its number of heads. */
  heads?: Record<string, number>;
}

/** Renames and converts tensors. One that the naming lacks, or that the checkpoint lacks, refuses the model. */
export function mapTensors({ checkpoint, tensors, type }: Source, naming: Naming): TensorSource[] {
  const mapped = tensors.map((tensor): TensorSource => {
    const [, stem = "", suffix] = /^(.*)\.(weight|bias)$/.exec(tensor.name) ?? [];
    const target = naming.names[stem.replace(/\.\d+\./, ".#.")];
    if (typeof target !== "string") throw checkpoint.unknown(`its tensor ${tensor.name}`);
    const from = tensor.type;
    if (!isFloatType(from)) throw checkpoint.unknown(`the type ${from} of ${tensor.name}`);
    if (tensor.data.size !== tensorBytes(from, tensor.shape)) {
      throw new UserError(`${tensor.name} of ${checkpoint.name} is damaged: its size does not fit its shape`);
    }
    const to = tensor.shape.length === 2 && !/position_embd|token_types/.test(target) ? type : "F32";
    const heads = naming.heads?.[target];
    if (heads && (!tensor.shape[0] || tensor.shape[0] % (2 * heads) !== 0)) {
      throw checkpoint.unknown(`${heads} heads in config.json, which do not divide ${tensor.name}`);
    }
    return {
      name: `${target.replace("#", /\.(\d+)\./.exec(stem)?.[1] ?? "")}.${suffix}`,
      type: to,
      shape: tensor.shape.toReversed(),
      async *chunks() {
        for await (const chunk of heads ? interleaved(tensor, heads) : pieces(tensor.data, CHUNK_BYTES)) {
          yield convertFloats(chunk, from, to);
        }
      },
    };
  });

  const present = new Set(mapped.map(({ name }) => name));
  const missing = expectedNames(naming).find((name) => !present.has(name));
  if (missing) throw new UserError(`${checkpoint.name} has no weights for ${missing}: copy the whole checkpoint`);
  return mapped.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** The tensors with `prefix` taken off the names that have it, less those that `unused` matches. */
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

async function* pieces(data: Blob, bytes: number): AsyncGenerator<ArrayBuffer> {
  for (let at = 0; at < data.size; at += bytes)
    yield await data.slice(at, Math.min(at + bytes, data.size)).arrayBuffer();
}

// `transformers` rotates row i of a head with row i + half. llama.cpp's Llama rotates neighbouring rows.
async function* interleaved({ data, shape: [rows = 0] }: StoredTensor, heads: number): AsyncGenerator<ArrayBuffer> {
  const rowBytes = data.size / rows;
  const half = rows / heads / 2;
  for await (const head of pieces(data, data.size / heads)) {
    const result = new Uint8Array(head.byteLength);
    for (let row = 0; row < 2 * half; row++) {
      const from = (row % 2) * half + (row >> 1);
      result.set(new Uint8Array(head, from * rowBytes, rowBytes), row * rowBytes);
    }
    yield result.buffer;
  }
}
