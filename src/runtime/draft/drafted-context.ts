import type { Pointer } from "bun:ffi";
import { type Context, type NativeChunk, type StateScope, verdictOf } from "../core/context.ts";
import type { Model } from "../core/model.ts";
import { encodeOptions } from "../core/options.ts";
import { Cursor, type Picked } from "../core/sampler.ts";
import { BridgeLibrary } from "../library.ts";
import type { MemoryUse } from "../memory/memory.ts";
import { MEMORY_SIGNATURES } from "../memory/signatures.ts";
import { DRAFT_SIGNATURES } from "./signatures.ts";

export interface DrafterOptions {
  /** As llama-server's `--spec-type` names it. */
  type: "draft-simple" | "draft-mtp" | "draft-dflash" | "draft-dspark";
  maxTokens: number;
  minProbability?: number;
  /** Whether the target's slots go back through checkpoints. */
  checkpoints: boolean;
  /** For a memory estimate: nothing but `memoryUse` works. */
  sizesOnly?: boolean;
  /** Is called before each `propose`, so that an MTP head's vocabulary can be chosen for the text of those slots. */
  prepare?(tips: readonly Tip[]): void;
}

/** The end of a slot: the token that is to be computed next, and the most tokens to draft after it. */
export interface Tip {
  slot: number;
  position: number;
  token: number;
  most: number;
  /** The slot's tokens so far, where they are known. */
  tokens?: readonly number[];
}

/** A context and its drafter's, which each call changes together. The slot methods are those of `Context`. */
export class DraftedContext {
  readonly pointer: Pointer;
  private readonly library: BridgeLibrary<typeof DRAFT_SIGNATURES>;
  /**
   * The position of the token that was last sampled in each slot. It is forgotten when the slot's content is replaced.
   */
  private readonly sampledAt = new Map<number, number>();

  /**
   * For a head inside the target's file, `model` is the target's model. Throws a `NativeError` that says why the two do
   * not pair.
   */
  constructor(
    readonly target: Context,
    model: Model,
    readonly options: DrafterOptions,
  ) {
    this.library = new BridgeLibrary(model.core.folder, "draft", DRAFT_SIGNATURES);
    const records = encodeOptions({
      type: options.type,
      n_max: options.maxTokens,
      p_min: options.minProbability,
      checkpoints: options.checkpoints,
      sizes_only: options.sizesOnly,
    });
    this.pointer = this.library.pointer(this.library.call.engine_draft_create(target.pointer, model.pointer, records));
  }

  /** Whether it drafts through `next`, and not `propose`. */
  get isStepwise(): boolean {
    return this.options.type === "draft-simple";
  }

  /** Also drops the rejected end of each draft, since the next draft is made before the next plan runs. */
  step(chunks: readonly NativeChunk[]): Picked[] {
    const picked = this.target.step(chunks);
    const verdicts = chunks.flatMap((chunk, index) => {
      const { slot, draftCount, sampler } = chunk;
      const { accepted, end } = verdictOf(chunk, picked[index]);
      if (sampler) this.sampledAt.set(slot, end);
      return draftCount > 0 ? [[slot, accepted, end]] : [];
    });
    this.follow(verdicts);
    return picked;
  }

  /** Computes tokens in both contexts for the sake of their kernels. */
  rehearse(chunk: { slot: number; position: number; tokens: number[]; rows: number }): void {
    this.target.rehearse([chunk]);
    this.follow([]);
  }

  /** Whether the slot's latest step sampled the token at `position`, which is when there can be a draft after it. */
  canDraft(slot: number, position: number): boolean {
    return this.sampledAt.get(slot) === position;
  }

  /** A draft for each tip. It leaves the slots as they were. */
  propose(tips: readonly Tip[]): number[][] {
    this.options.prepare?.(tips);
    const fields = Int32Array.from(tips.flatMap(({ slot, position, token, most }) => [slot, position, token, most]));
    const reply = [...this.library.integers(this.library.call.engine_draft_propose(this.pointer, fields, tips.length))];
    return tips.map(() => reply.splice(0, reply.shift()));
  }

  /** The likeliest token after each tip, or -1. A tip that follows the slot's last goes deeper into that draft. */
  next(tips: readonly Omit<Tip, "most">[]): { token: number; confidence: number }[] {
    if (!this.isStepwise) throw new Error(`${this.options.type} drafts several tokens at once`);
    const fields = Int32Array.from(tips.flatMap(({ slot, position, token }) => [slot, position, token]));
    const reply = new Cursor(
      this.library.bytes(this.library.call.engine_draft_next(this.pointer, fields, tips.length)),
    );
    return tips.map(() => ({ token: reply.integer(), confidence: reply.float() }));
  }

  copy(from: number, to: number, start: number, end: number): void {
    this.sampledAt.delete(to);
    this.library.bytes(this.library.call.engine_draft_slot_copy(this.pointer, from, to, start, end));
  }

  foresee(from: number, to: number, position: number): void {
    this.target.foresee(from, to, position);
    this.library.bytes(this.library.call.engine_draft_slot_foresee(this.pointer, from, to, position));
  }

  trim(slot: number, position: number): void {
    if (!this.canDraft(slot, position)) this.sampledAt.delete(slot);
    this.library.bytes(this.library.call.engine_draft_slot_trim(this.pointer, slot, position));
  }

  stateSize(slot: number, scope: StateScope): number {
    return Number(this.library.call.engine_draft_state_size(this.pointer, slot, Number(scope === "partial")));
  }

  save(slot: number, scope: StateScope): Uint8Array {
    const state = Buffer.allocUnsafeSlow(this.stateSize(slot, scope));
    const partial = Number(scope === "partial");
    this.library.bytes(this.library.call.engine_draft_state_save(this.pointer, slot, partial, state, state.length));
    return state;
  }

  load(slot: number, scope: StateScope, state: Uint8Array): void {
    const partial = Number(scope === "partial");
    this.sampledAt.delete(slot);
    this.library.bytes(this.library.call.engine_draft_state_load(this.pointer, slot, partial, state, state.length));
  }

  /** What the drafter's model and context take. */
  memoryUse(): MemoryUse[] {
    const context = this.library.pointer(this.library.call.engine_draft_context(this.pointer));
    const memory = new BridgeLibrary(this.target.model.core.folder, "memory", MEMORY_SIGNATURES);
    return JSON.parse(memory.text(memory.call.engine_memory_use(context)));
  }

  [Symbol.dispose](): void {
    this.library.call.engine_draft_free(this.pointer);
  }

  private follow(verdicts: number[][]): void {
    const fields = Int32Array.from(verdicts.flat());
    this.library.bytes(this.library.call.engine_draft_follow(this.pointer, fields, verdicts.length));
  }
}
