import type { Adapters } from "../runtime/adapters/adapters.ts";
import type { Picked, Sampler } from "../runtime/core/sampler.ts";
import type { Operation, StepPlan, StepResult } from "../scheduler/types.ts";
import type { BlockCopier, Slots } from "./block-copier.ts";
import type { SlotArchive } from "./slot-archive.ts";
import type { ImageFeed } from "./vision/image-feed.ts";

/** What an executor needs to know of the requests in a plan. */
export interface RequestState {
  samplerOf(id: number): Sampler;
  scalesOf(id: number): number[] | undefined;
  imagesOf(id: number): Pick<ImageFeed, "place">;
}

type Transferred = Pick<StepResult, "transferred" | "restored">;

/** Carries out the scheduler's plans on a context. */
export class Executor {
  private readonly checkpoints = new Map<number, Uint8Array>();

  constructor(
    private readonly context: Slots,
    private readonly copier: Pick<BlockCopier, "strip">,
    private readonly archive?: SlotArchive,
    private readonly adapters?: Pick<Adapters, "scale">,
  ) {}

  run(plan: StepPlan, requests: RequestState): Transferred & { picked: Picked[] } {
    this.apply(plan.operations);
    const computing = plan.transfer?.kind === "span" ? plan.transfer : plan.chunks[0];
    if (computing) this.adapters?.scale(requests.scalesOf(computing.id));
    const transferred = this.transfer(plan, requests);
    const batch = plan.chunks.map((chunk) => ({
      ...chunk,
      sampler: chunk.samples ? requests.samplerOf(chunk.id) : undefined,
    }));
    const began = performance.now();
    const picked = batch.length > 0 ? this.context.step(batch) : [];
    this.archive?.recordCompute(performance.now() - began);
    return { ...transferred, picked };
  }

  apply(operations: Operation[]): void {
    for (const operation of operations) this.applyOne(operation);
  }

  private transfer({ transfer, chunks }: StepPlan, requests: RequestState): Transferred {
    const alone = chunks.length === 0;
    if (transfer?.kind === "span") return { transferred: requests.imagesOf(transfer.id).place(transfer, alone) };
    return (transfer && this.archive?.restore(transfer, alone)) ?? { transferred: false };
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
      case "rewind":
        context.load(operation.slot, "partial", this.checkpoint(operation.checkpoint));
        break;
      case "forget":
        checkpoints.delete(operation.checkpoint);
        break;
      case "strip":
        this.copier.strip(operation.slot, operation.position);
        break;
      case "save":
        this.archive?.save(
          operation,
          operation.checkpoint === undefined ? undefined : this.checkpoint(operation.checkpoint),
        );
    }
  }

  private checkpoint(id: number): Uint8Array {
    const state = this.checkpoints.get(id);
    if (!state) throw new Error(`checkpoint ${id} is not known`);
    return state;
  }
}
