import { ladderOf, shapeId, shapeOf, type WarmProgress } from "../../common/inference/shapes.ts";
import type { Context, ContextOptions } from "../../runtime/core/context.ts";
import type { StepObserver, StepRecord } from "../loop/step-record.ts";
import type { Chunk } from "../scheduler/types.ts";
import { ShapeRunner } from "./shape-runner.ts";
import { timeSteps } from "./step-costs.ts";
import type { WarmPlan } from "./warm-plan.ts";
import { Warmer } from "./warmer.ts";

/** Runs a part's kernels once, on an empty pool that it leaves empty. */
export type Rehearsals = Partial<Record<WarmPlan["parts"][number], () => void>> & {
  timeDrafter?(): { tokens: number; milliseconds: number };
};

/** A worker's warm-up: the shapes that it still has to run, and those that requests meet first. */
export class WarmUp implements StepObserver {
  private readonly runner: ShapeRunner;
  private readonly warmer: Warmer;

  /** If `active` is false, it runs no shapes, and only records those that requests meet. */
  constructor(
    private readonly plan: WarmPlan,
    context: Context,
    { slots }: ContextOptions,
    active: boolean,
    rehearsals: Rehearsals = {},
  ) {
    const runner = new ShapeRunner(context, slots - 1, ladderOf(plan.profile, plan.reach.batchSize));
    const shapes = plan.shapes.map((shape) => ({ id: shapeId(shape), advance: () => runner.advance(shape) }));
    const parts = plan.parts.map((id) => ({
      id,
      advance() {
        runner.clear();
        rehearsals[id]?.();
        const pass = id === "drafter" && !plan.manifest.drafterPass ? rehearsals.timeDrafter?.() : undefined;
        if (pass) plan.manifest.drafterPass = [pass.tokens, pass.milliseconds];
        return true;
      },
    }));
    const timing = plan.costed.length > 0 ? [timeSteps(plan.costed, runner, plan.manifest)] : [];
    this.runner = runner;
    this.warmer = new Warmer(active ? [...shapes, ...parts, ...timing] : [], plan.manifest);
  }

  get pending(): boolean {
    return this.warmer.pending;
  }

  get progress(): WarmProgress {
    return this.warmer.progress;
  }

  /** The times of steps and of the drafting model on this device, once warm-up has measured them. */
  get timings(): Pick<WarmPlan["manifest"], "stepCosts" | "drafterPass"> {
    return this.plan.manifest;
  }

  /** Runs one step. The pool must hold nothing but what earlier steps left. */
  step(): void {
    this.warmer.step();
    if (!this.pending) this.runner.clear();
  }

  /** Empties the pool for a request. */
  giveWay(): void {
    this.runner.clear();
  }

  /** The id of a batch's shape, if neither warm-up nor an earlier request has run that shape. */
  coldShapeOf(chunks: readonly Chunk[], usedCells: number): string | undefined {
    const { profile, reach, manifest } = this.plan;
    const lengths = chunks.map(({ tokens }) => tokens.length);
    const id = shapeId(shapeOf(profile, reach, lengths, Math.min(usedCells, reach.cells)));
    return chunks.length === 0 || manifest.warm.has(id) || manifest.met.has(id) ? undefined : id;
  }

  /** Records a cold shape, so that later warm-ups include it. */
  afterStep({ coldShape }: StepRecord): void {
    if (coldShape !== undefined) this.plan.manifest.add("met", coldShape);
  }

  saved(): Promise<void> {
    return this.plan.manifest.saved();
  }
}
