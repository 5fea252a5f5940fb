import type { Pointer } from "bun:ffi";
import type { ModelSettings, Pooling } from "../../common/inference/settings.ts";
import type { Core } from "./core.ts";
import type { Model } from "./model.ts";
import { Cursor, type Picked, type Sampler } from "./sampler.ts";

export interface ContextOptions
  extends Partial<Pick<ModelSettings, "flashAttention" | "cacheTypeK" | "cacheTypeV" | "rope" | "unifiedKv">> {
  cells: number;
  slots: number;
  /** Extra slots that only hold checkpoints. They are numbered after the ordinary ones. */
  checkpointSlots?: number;
  /** The micro-batch: the most tokens that a device computes at once. */
  batchSize: number;
  /** How many micro-batches one call may have; by default, one. */
  microBatches?: number;
  /** The most rows of logits in one call; by default, one for each token. */
  outputs?: number;
  /** How many tokens a recurrent state must be able to take back. */
  rollback?: number;
  threads: number;
  samplingThreads?: number;
  /**
   * Whether the CPU keeps a pool of threads. Where it only looks up embeddings, a pool would be woken at every step for
   * nothing.
   */
  threadPool?: boolean;
  /** Makes a context that embeds instead of generating. `model` is the model's own pooling. */
  pooling?: Pooling | "model";
}

export interface ContextFacts {
  cells: number;
  cellsPerSlot: number;
  batchSize: number;
  rollback: number;
  /** Whether a recurrent state takes drafts back by replaying them. Its batches may then mix chunks of any lengths. */
  replaysDrafts?: boolean;
  /** Whether a slot can keep another's recurrent state or window, at no cost in time. */
  sharesCheckpoints?: boolean;
  /** Whether `foresee` works. */
  foreseesCheckpoints?: boolean;
  /** Whether a token reads only a chosen part of its sequence, by our kernels. */
  attendsSparsely?: boolean;
  pooling?: Pooling;
  /** False for an encoder, which has no KV cache. */
  remembers: boolean;
  /** The warnings that llama.cpp has logged in this process, a line each. `readWarnings` makes facts of them. */
  warnings?: string;
}

/** Consecutive tokens of one slot. */
interface Placed {
  slot: number;
  position: number;
  tokens: readonly number[];
}

/** With a sampler, the last `draftCount` of the tokens are a draft to verify. */
export interface NativeChunk extends Placed {
  draftCount: number;
  sampler?: Sampler;
}

/** The whole of a slot's state, or only the part that cannot be trimmed. */
export type StateScope = "whole" | "partial";

// llama.cpp's enumerations.
const POOLINGS = ["none", "mean", "cls", "last", "rank"] as const;
const FLASH_ATTENTION = { auto: -1, off: 0, on: 1 };
const ROPE_SCALINGS = { none: 0, linear: 1, yarn: 2 };

/** A KV pool and the buffers to compute in. A failed call throws a `NativeError`. */
export class Context {
  readonly pointer: Pointer;
  readonly facts: ContextFacts;
  private readonly core: Core;

  constructor(
    readonly model: Model,
    options: ContextOptions,
  ) {
    const { core } = model;
    this.core = core;
    this.pointer = core.pointer(
      core.call.engine_context_create(model.pointer, core.parameters("context", nativeOptions(options))),
    );
    const facts = JSON.parse(core.text(core.call.engine_context_facts(this.pointer)));
    // llama.cpp also reports "none" for a model that names no pooling, so it counts only if it was asked for.
    const pools = facts.pooling > 0 || options.pooling === "none";
    this.facts = { ...facts, pooling: pools ? POOLINGS[facts.pooling] : undefined };
  }

  /** Computes one batch. Returns what each chunk's sampler picked, or nothing for a chunk without one. */
  step(chunks: readonly NativeChunk[]): Picked[] {
    const { fields, tokens } = pack(chunks, ({ draftCount }) => draftCount);
    const samplers = BigUint64Array.from(chunks, ({ sampler }) => BigInt(sampler?.pointer ?? 0));
    const status = this.core.call.engine_step(this.pointer, fields, chunks.length, tokens, samplers);
    const reply = new Cursor(this.core.bytes(status));
    return chunks.map(({ sampler }) => sampler?.read(reply) ?? []);
  }

  /** Computes one batch for the sake of its kernels, with logits for the last `rows` of each chunk. */
  rehearse(chunks: readonly (Placed & { rows: number })[]): void {
    const { fields, tokens } = pack(chunks, ({ rows }) => rows);
    this.core.bytes(this.core.call.engine_rehearse(this.pointer, fields, chunks.length, tokens));
  }

  /** Computes `tokens` and returns the logits after each of the last `rows` of them, row after row. */
  logits(tokens: readonly number[], { slot = 0, position = 0, rows = tokens.length } = {}): Float32Array {
    const out = new Float32Array(Math.max(1, rows * this.model.facts.vocabularySize));
    const input = Int32Array.from(tokens);
    this.core.bytes(this.core.call.engine_logits(this.pointer, slot, position, input, input.length, rows, out));
    return out.subarray(0, rows * this.model.facts.vocabularySize);
  }

  /** One vector for each input or, without pooling, those of its tokens end to end. Together they must fit one batch. */
  embed(inputs: readonly number[][]): Float32Array[] {
    const lengths = Int32Array.from(inputs, (input) => input.length);
    const status = this.core.call.engine_embed(this.pointer, lengths, inputs.length, Int32Array.from(inputs.flat()));
    const vectors = this.core.floats(status);
    const rows = inputs.map(({ length }) => (this.facts.pooling === "none" ? length : 1));
    const width = vectors.length / rows.reduce((sum, count) => sum + count, 0);
    let end = 0;
    return rows.map((count) => {
      end += count * width;
      return vectors.slice(end - count * width, end);
    });
  }

  /** Lets `to` share the positions of `from` that lie in the range; -1 is no bound. */
  copy(from: number, to: number, start: number, end: number): void {
    this.core.bytes(this.core.call.engine_slot_copy(this.pointer, from, to, start, end));
  }

  /** Has the next batch give `to` the recurrent state that `from` has at `position`, in the middle of its chunk. */
  foresee(from: number, to: number, position: number): void {
    this.core.bytes(this.core.call.engine_slot_foresee(this.pointer, from, to, position));
  }

  /** Drops a slot's positions from `position` on. */
  trim(slot: number, position: number): void {
    this.core.bytes(this.core.call.engine_slot_trim(this.pointer, slot, position));
  }

  /**
   * The position after a slot's last, as llama.cpp has it. It is 0 if the slot's window or recurrent state is empty.
   */
  end(slot: number): number {
    return this.core.call.engine_slot_end(this.pointer, slot);
  }

  stateSize(slot: number, scope: StateScope): number {
    return Number(this.core.call.engine_state_size(this.pointer, slot, Number(scope === "partial")));
  }

  save(slot: number, scope: StateScope): Uint8Array {
    const state = Buffer.allocUnsafeSlow(this.stateSize(slot, scope));
    const partial = Number(scope === "partial");
    this.core.bytes(this.core.call.engine_state_save(this.pointer, slot, partial, state, state.length));
    return state;
  }

  /** Replaces that part of a slot's state. The cells it takes are shared with no other slot. */
  load(slot: number, scope: StateScope, state: Uint8Array): void {
    const partial = Number(scope === "partial");
    this.core.bytes(this.core.call.engine_state_load(this.pointer, slot, partial, state, state.length));
  }

  [Symbol.dispose](): void {
    this.core.call.engine_context_free(this.pointer);
  }
}

/** How much of a chunk's draft was accepted, and the position at which its slot then ends. */
export function verdictOf({ position, tokens, draftCount }: NativeChunk, picked?: Picked) {
  const accepted = Array.isArray(picked) ? Math.max(0, picked.length - 1) : 0;
  return { accepted, end: position + tokens.length - draftCount + accepted };
}

function pack<Chunk extends Placed>(chunks: readonly Chunk[], lastField: (chunk: Chunk) => number) {
  return {
    fields: Int32Array.from(
      chunks.flatMap((chunk) => [chunk.slot, chunk.position, chunk.tokens.length, lastField(chunk)]),
    ),
    tokens: Int32Array.from(chunks.flatMap(({ tokens }) => tokens)),
  };
}

function nativeOptions({ rope = {}, pooling, ...options }: ContextOptions) {
  // llama.cpp keeps a row of output for each slot, and no more rows than a batch has tokens.
  const slots = options.slots + (options.checkpointSlots ?? 0);
  const microBatch = Math.max(options.batchSize, slots);
  return {
    n_ctx: options.cells,
    n_batch: microBatch * (options.microBatches ?? 1),
    n_ubatch: microBatch,
    n_seq_max: slots,
    n_outputs_max: options.outputs && Math.max(options.outputs, slots),
    n_rs_seq: options.rollback,
    n_threads: options.threads,
    thread_pool: options.threadPool ?? true,
    sampling_threads: options.samplingThreads,
    flash_attn_type: FLASH_ATTENTION[options.flashAttention ?? "auto"],
    type_k: options.cacheTypeK ?? "f16",
    type_v: options.cacheTypeV ?? "f16",
    kv_unified: options.unifiedKv ?? true,
    embeddings: pooling !== undefined,
    pooling_type: pooling === undefined || pooling === "model" ? undefined : POOLINGS.indexOf(pooling),
    rope_scaling_type: rope.scaling && ROPE_SCALINGS[rope.scaling],
    rope_freq_base: rope.frequencyBase,
    rope_freq_scale: rope.frequencyScale,
    yarn_orig_ctx: rope.yarnOriginalContext,
    yarn_ext_factor: rope.yarnExtrapolationFactor,
    yarn_attn_factor: rope.yarnAttentionFactor,
    yarn_beta_fast: rope.yarnBetaFast,
    yarn_beta_slow: rope.yarnBetaSlow,
  };
}
