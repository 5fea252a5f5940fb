import type { PromptStore } from "../cache/store.ts";
import type { Context } from "../runtime/core/context.ts";
import type { Picked, Sampler } from "../runtime/core/sampler.ts";
import { NativeError } from "../runtime/library.ts";
import type { CachedPrompt } from "../scheduler/pool.ts";
import { positionAt } from "../scheduler/spans.ts";
import type { Block, Operation, StepPlan, Transfer } from "../scheduler/types.ts";
import type { ImageFeed } from "./vision/image-feed.ts";

/** What an executor needs to know of the requests in a plan. */
export interface RequestState {
  samplerOf(id: number): Sampler;
  imagesOf(id: number): Pick<ImageFeed, "place">;
}

/** A context, alone or with its drafter's. */
export type Slots = Pick<Context, "step" | "copy" | "trim" | "stateSize" | "save" | "load">;

/** Carries out the scheduler's plans on a context. */
export class Executor {
  private readonly checkpoints = new Map<number, Uint8Array>();

  /** `scratch` is a slot that the scheduler does not know of. It is empty between calls. */
  constructor(
    private readonly context: Slots,
    private readonly options: { scratch: number; store?: PromptStore },
  ) {}

  run({ operations, transfer, chunks }: StepPlan, requests: RequestState): { transferred: boolean; picked: Picked[] } {
    this.apply(operations);
    const transferred =
      transfer?.kind === "span"
        ? requests.imagesOf(transfer.id).place(transfer, chunks.length === 0)
        : transfer !== undefined && this.restore(transfer);
    const batch = chunks.map((chunk) => ({
      ...chunk,
      sampler: chunk.samples ? requests.samplerOf(chunk.id) : undefined,
    }));
    return { transferred, picked: batch.length > 0 ? this.context.step(batch) : [] };
  }

  apply(operations: Operation[]): void {
    for (const operation of operations) this.applyOne(operation);
  }

  /** The size of a cached prompt's state. */
  sizeOf({ slot }: CachedPrompt): number {
    return this.context.stateSize(slot, "whole");
  }

  /** The state of one block of a cached prompt. If the prompt has a checkpoint, the block ends there. */
  extract({ slot, spans, checkpoint }: CachedPrompt, block: Block): Uint8Array {
    const { scratch } = this.options;
    this.context.copy(slot, scratch, positionAt(spans, block.start), positionAt(spans, block.end));
    if (checkpoint) this.applyOne({ kind: "rewind", slot: scratch, checkpoint: checkpoint.id });
    const state = this.context.save(scratch, "whole");
    this.context.trim(scratch, 0);
    return state;
  }

  private applyOne(operation: Operation): void {
    const { context, checkpoints } = this;
    switch (operation.kind) {
      case "copy":
        context.copy(operation.from, operation.slot, 0, operation.position);
        break;
      case "trim":
        context.trim(operation.slot, operation.position);
        break;
      case "checkpoint":
        checkpoints.set(operation.checkpoint, context.save(operation.slot, "partial"));
        break;
      case "rewind": {
        const state = checkpoints.get(operation.checkpoint);
        if (!state) throw new Error(`checkpoint ${operation.checkpoint} is not known`);
        context.load(operation.slot, "partial", state);
        break;
      }
      case "forget":
        checkpoints.delete(operation.checkpoint);
    }
  }

  private restore(transfer: Extract<Transfer, { kind: "restore" }>): boolean {
    const { scratch, store } = this.options;
    const state = store?.read(transfer.block);
    if (!state) return false;
    try {
      // Loading wipes its destination, so a block that continues a slot comes by way of the scratch one.
      this.context.load(scratch, "whole", state);
      this.context.copy(scratch, transfer.slot, -1, -1);
      return true;
    } catch (error) {
      if (!(error instanceof NativeError)) throw error;
      store?.discard(transfer.block);
      return false;
    } finally {
      this.context.trim(scratch, 0);
    }
  }
}
