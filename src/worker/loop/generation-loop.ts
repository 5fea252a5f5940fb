import type { Generation, Sampled } from "../../common/inference/generation.ts";
import type { EraseScope, SlotStatus } from "../../common/inference/inference.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import { faultOf } from "../../common/ipc/calls.ts";
import type { StepReport } from "../../common/protocol/worker.ts";
import { RequestError } from "../../common/support/errors.ts";
import type { Picked } from "../../runtime/core/sampler.ts";
import type { Archiver } from "../cache/archiver.ts";
import type { DraftPolicy } from "../drafting/policy.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import { cellsRestored } from "../scheduler/transfers.ts";
import type { StepPlan } from "../scheduler/types.ts";
import type { CrowdingCheck } from "./crowding.ts";
import type { Executor } from "./executor.ts";
import { BrokenLogits, Loop, type LoopParts } from "./loop.ts";
import type { PromptSpeed } from "./prompt-speed.ts";
import type { ReplyPace } from "./reply-pace.ts";
import type { Requests } from "./requests.ts";

/** Idle work waits for a pause this long, since one request often follows close on another. */
const PAUSE_MS = 250;

/** Slow saves wait for a longer pause, and so does warm-up, for which cached prompts have to leave the pool. */
const LONG_PAUSE_MS = 5000;

const DISK_POLL_MS = 2;

const SAVE_BEFORE_ERASE_MS = 2000;

export interface GenerationParts extends LoopParts {
  scheduler: Scheduler;
  executor: Executor;
  drafter?: DraftPolicy;
  requests: Requests;
  vocabulary: Vocabulary;
  speed: PromptSpeed;
  pace?: ReplyPace;
  checkCrowding?: CrowdingCheck;
  archiver?: Archiver;
  parallel: number;
}

/** The step loop: plan, run, commit, report. */
export class GenerationLoop extends Loop {
  private workedAt = -Infinity;
  private announced = "";

  constructor(private readonly parts: GenerationParts) {
    super(parts);
  }

  async run(): Promise<void> {
    const { scheduler, outbox, pace } = this.parts;
    for (;;) {
      const plan = scheduler.plan(pace?.canWait);
      if (plan) this.announceRunning();
      if (plan && onlyDecodes(plan)) outbox.sendSoon(this.step(plan));
      else {
        // No token waits through work that may take long.
        outbox.release();
        if (plan) outbox.send(this.step(plan));
        else await this.idle();
      }
      if (this.waitsForDisk()) await this.sleep(DISK_POLL_MS);
      else if (!outbox.holding) await this.yieldToMessages();
    }
  }

  /** Whether all that there is to do is to save a prompt, and the disk is too far behind for that. */
  private waitsForDisk(): boolean {
    const { scheduler, archiver } = this.parts;
    return scheduler.load.running === 0 && scheduler.saving === "awaited" && archiver?.congested === true;
  }

  /** Comes before the step, since a step that ends the worker reports nothing. */
  private announceRunning(): void {
    const ids = this.parts.scheduler.runningIds;
    if (ids.join() !== this.announced) this.parts.outbox.send({ type: "running", ids });
    this.announced = ids.join();
  }

  private step(planned: StepPlan): StepReport {
    const { scheduler, executor, drafter, requests, vocabulary, speed, pace, archiver, warmUp } = this.parts;
    warmUp?.giveWay();
    const began = performance.now();
    const { draftRoom } = planned;
    const plan = drafter && draftRoom ? scheduler.withDrafts(planned, drafter.propose(draftRoom)) : planned;
    const { picked, ...moved } = executor.run(plan, requests);
    const sampled = this.requireSound(plan, picked);
    const picks = plan.chunks.map(({ id }, index) => {
      const tokens = (sampled[index] ?? []).map(({ token }) => token);
      const ends = tokens.some((token) => vocabulary.isEnd(token)) && !requests.generationOf(id).forced;
      return { tokens, ended: tokens.length === 0 || ends };
    });
    const prompts = onlyDecodes(planned) ? undefined : this.promptProgress(plan);
    const outputs = scheduler.commit(plan, { ...moved, picks }).flatMap(({ id, chunk, finished, cachedTokens }) => {
      if (finished) requests.remove(id);
      const tokens = sampled[chunk] ?? [];
      const { draftCount: draftedTokens = 0, predicted } = plan.chunks[chunk] ?? {};
      return tokens.length > 0 ? { id, tokens, finished, cachedTokens, draftedTokens, predicted } : [];
    });

    const { admitted, preempted, transfer, chunks } = plan;
    const computed = chunks.length > 0 || transfer !== undefined;
    if (computed) this.workedAt = performance.now();
    const milliseconds = computed ? this.workedAt - began : 0;
    const coldShape = warmUp?.meet(chunks, scheduler.load.usedCells) ?? false;
    speed.record(plan, milliseconds);
    pace?.record(planned.chunks, milliseconds);
    this.parts.checkCrowding?.(chunks, scheduler.load.usedCells);
    archiver?.afterStep(milliseconds);
    return {
      type: "step",
      milliseconds,
      admitted,
      preempted,
      outputs,
      prompts,
      restoredTokens: cellsRestored(transfer, moved.restored),
      coldShape,
      tile: transfer?.kind === "span" ? { id: transfer.id, placed: moved.transferred } : undefined,
      load: scheduler.load,
    };
  }

  /** Comes before the plan is committed. */
  private promptProgress({ chunks }: StepPlan): StepReport["prompts"] {
    const { scheduler, requests } = this.parts;
    return chunks.flatMap(({ id, tokens, draftCount }) => {
      if (!requests.generationOf(id).reportsProgress) return [];
      const { computed, cachedTokens } = scheduler.progressOf(id);
      return { id, cachedTokens, processedTokens: computed + tokens.length - draftCount };
    });
  }

  /** Does one small piece of idle work, or sleeps until there may be some. */
  private async idle(): Promise<unknown> {
    const { scheduler, archiver, warmUp } = this.parts;
    const paused = performance.now() - this.workedAt;
    if (paused < PAUSE_MS || archiver?.congested) return this.sleep(PAUSE_MS);
    if (archiver?.savesAreSlow && paused < LONG_PAUSE_MS) return this.sleep(LONG_PAUSE_MS - paused);
    if (archiver?.saveNext()) return;
    if (!warmUp?.pending) return this.sleep();
    if (scheduler.load.usedCells === 0) return this.warm();
    return paused < LONG_PAUSE_MS ? this.sleep(LONG_PAUSE_MS - paused) : scheduler.eraseCache();
  }

  /** Each chunk's tokens. A request for which no token can be picked is refused here, and gets none. */
  private requireSound({ chunks }: StepPlan, picked: Picked[]): Sampled[][] {
    const idsWith = (result: Picked) => chunks.filter((_, index) => picked[index] === result).map(({ id }) => id);
    if (picked.includes("broken")) throw new BrokenLogits(idsWith("broken"));
    const refuse = (id: number, cause: string) =>
      this.parts.outbox.send({ type: "refused", id, fault: faultOf(new RequestError("invalid", cause)) });
    for (const id of idsWith("stuck"))
      refuse(id, "the grammar, logit_bias and ignore_eos together allow no next token");
    for (const id of idsWith("ambiguous")) refuse(id, "the grammar or schema is too ambiguous to follow: simplify it");
    return picked.map((each) => (typeof each === "string" ? [] : each));
  }

  override submit(id: number, generation: Generation, generated: number[]): void {
    this.parts.scheduler.add(this.parts.requests.add(id, generation, generated));
    this.wake();
  }

  cancel(id: number): void {
    this.parts.scheduler.remove(id);
    this.parts.requests.remove(id);
    this.report(this.parts.scheduler.load);
  }

  slots(): SlotStatus[] {
    const lengths = this.parts.scheduler.runningLengths;
    return Array.from({ length: this.parts.parallel }, (_, id) => ({
      id,
      processing: id < lengths.length,
      tokens: lengths[id] ?? 0,
    }));
  }

  override async eraseCache(scope: EraseScope): Promise<number> {
    if (scope === "memory") await this.parts.archiver?.saveForDisk(SAVE_BEFORE_ERASE_MS);
    this.parts.drafter?.history.erase();
    const cells = this.parts.scheduler.eraseCache();
    this.wake();
    await this.parts.archiver?.erase(scope);
    return cells;
  }

  override async flush(milliseconds: number): Promise<void> {
    await this.parts.archiver?.flush(milliseconds);
    await super.flush(milliseconds);
  }
}

/** Whether a step does no more than continue replies. */
function onlyDecodes({ admitted, transfer, chunks }: StepPlan): boolean {
  const decodes = chunks.every(({ tokens, draftCount, samples }) => samples && tokens.length === 1 + draftCount);
  return decodes && chunks.length > 0 && admitted.length === 0 && !transfer;
}
