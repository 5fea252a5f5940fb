import type { Adapters } from "../../runtime/adapters/adapters.ts";
import type { NativeChunk } from "../../runtime/core/context.ts";
import type { Picked, Sampler } from "../../runtime/core/sampler.ts";
import type { Copier, Slots } from "../cache/block-copier.ts";
import type { SlotArchive } from "../cache/slot-archive.ts";
import type { Operation, Padding, StepPlan, StepResult } from "../scheduler/types.ts";
import type { ImageFeed } from "../vision/image-feed.ts";
import type { Checkpoints } from "./checkpoints.ts";

/** What an executor needs to know of the requests in a plan. */
export interface RequestState {
  samplerOf(id: number): Sampler;
  scalesOf(id: number): number[] | undefined;
  imagesOf(id: number): Pick<ImageFeed, "place">;
}

type Transferred = Pick<StepResult, "transferred" | "restored">;

/** Carries out the scheduler's plans on a context. */
export class Executor {
  constructor(
    private readonly context: Slots,
    private readonly checkpoints: Checkpoints,
    private readonly copier: Pick<Copier, "strip" | "release">,
    private readonly archive?: SlotArchive,
    private readonly adapters?: Pick<Adapters, "scale">,
  ) {}

  run(plan: StepPlan, requests: RequestState): Transferred & { picked: Picked[] } {
    const batchIsNext = plan.chunks.length > 0 && plan.transfer?.kind !== "restore";
    this.apply(plan.operations, batchIsNext);
    this.checkpoints.foresee?.(plan.chunks);
    for (const { slot } of plan.transfer ? [plan.transfer, ...plan.chunks] : plan.chunks) this.copier.release?.(slot);
    const computing = plan.transfer?.kind === "span" ? plan.transfer : plan.chunks[0];
    if (computing) this.adapters?.scale(requests.scalesOf(computing.id));
    const transferred = this.transfer(plan, requests);
    const batch = plan.chunks.map((chunk) => ({
      ...chunk,
      sampler: chunk.samples ? requests.samplerOf(chunk.id) : undefined,
    }));
    const began = performance.now();
    const picked = batch.length > 0 ? this.step(batch, plan.padding) : [];
    this.archive?.recordCompute(performance.now() - began);
    return { ...transferred, picked };
  }

  apply(operations: Operation[], batchIsNext = false): void {
    for (const operation of operations) this.applyOne(operation, batchIsNext);
  }

  private step(batch: NativeChunk[], padding?: Padding[]): Picked[] {
    if (!padding) return this.context.step(batch);
    const fillers = padding.map(({ length, ...place }) => ({ ...place, tokens: Array(length).fill(0), draftCount: 0 }));
    const all = [...batch, ...fillers].sort((a, b) => a.slot - b.slot);
    const picked = this.context.step(all);
    for (const { slot, position } of padding) this.context.trim(slot, position);
    return batch.map((chunk) => picked[all.indexOf(chunk)] ?? []);
  }

  /**
   * llama.cpp puts off a copy between pools until the next batch, so a save or a load before then would not see it. If
   * one may come first, the slot is copied through RAM instead.
   */
  private copy({ from, slot, position }: Extract<Operation, { kind: "copy" }>, batchIsNext: boolean): void {
    const { context } = this;
    this.copier.release?.(slot);
    if (position < 0 && this.archive && !batchIsNext) context.load(slot, "whole", context.save(from, "whole"));
    else context.copy(from, slot, 0, position);
  }

  private transfer({ transfer, chunks }: StepPlan, requests: RequestState): Transferred {
    const alone = chunks.length === 0;
    if (transfer?.kind === "span") return { transferred: requests.imagesOf(transfer.id).place(transfer, alone) };
    return (transfer && this.archive?.restore(transfer, alone)) ?? { transferred: false };
  }

  private applyOne(operation: Operation, batchIsNext: boolean): void {
    const { context, checkpoints } = this;
    switch (operation.kind) {
      case "copy":
        this.copy(operation, batchIsNext);
        break;
      case "trim":
        context.trim(operation.slot, operation.position);
        break;
      case "checkpoint":
        checkpoints.take(operation.checkpoint, operation.slot, operation.position);
        break;
      case "rewind":
        checkpoints.restore(operation.checkpoint, operation.slot, operation.position);
        break;
      case "forget":
        checkpoints.forget(operation.checkpoint);
        break;
      case "strip":
        this.copier.strip(operation.slot, operation.position);
        break;
      case "save":
        this.archive?.save(
          operation,
          operation.checkpoint === undefined ? undefined : checkpoints.state(operation.checkpoint),
        );
    }
  }
}
