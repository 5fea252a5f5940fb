import type { Generation, Sampled } from "../../common/inference/generation.ts";
import type { EraseScope, SlotStatus } from "../../common/inference/inference.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import { faultOf } from "../../common/ipc/calls.ts";
import { RequestError } from "../../common/support/errors.ts";
import type { Picked } from "../../runtime/core/sampler.ts";
import type { Archiver } from "../cache/archiver.ts";
import type { DraftPolicy } from "../drafting/policy.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import type { StepPlan, StepResult } from "../scheduler/types.ts";
import type { Executor } from "./executor.ts";
import type { IdleWork } from "./idle.ts";
import { BrokenLogits, Loop, type LoopParts } from "./loop.ts";
import type { NgramReader } from "./ngram-reader.ts";
import type { ReplyPace } from "./reply-pace.ts";
import type { Requests } from "./requests.ts";
import { reportOf, type StepObserver, type StepRecord } from "./step-record.ts";

/** How often a request that waits for a save looks whether the disk has caught up. */
const DISK_POLL_MS = 2;

const SAVE_BEFORE_ERASE_MS = 2000;

export interface GenerationParts extends LoopParts {
  scheduler: Scheduler;
  executor: Executor;
  drafter?: DraftPolicy;
  requests: Requests;
  vocabulary: Vocabulary;
  observers: StepObserver[];
  idle: Pick<IdleWork, "advance">;
  pace?: Pick<ReplyPace, "canWait">;
  archiver?: Archiver;
  ngrams?: NgramReader;
  parallel: number;
}

/** The step loop: plan, run, commit, report. */
export class GenerationLoop extends Loop {
  private announced = "";

  constructor(private readonly parts: GenerationParts) {
    super(parts);
  }

  async run(): Promise<void> {
    const { scheduler, observers, idle, outbox, pace } = this.parts;
    for (;;) {
      const plan = scheduler.plan(pace?.canWait);
      const isQuick = plan !== undefined && onlyDecodes(plan);
      // Tokens that have been held back must not wait through work that may take long.
      if (!isQuick) outbox.release();
      if (plan) {
        const step = this.step(plan);
        for (const observer of observers) observer.afterStep(step);
        if (isQuick) outbox.sendSoon(reportOf(step));
        else outbox.send(reportOf(step));
      }
      const pause = plan ? this.pauseForDisk() : idle.advance();
      if (pause > 0) await this.sleep(pause);
      if (!outbox.holding) await this.yieldToMessages();
    }
  }

  private step(planned: StepPlan): StepRecord {
    const { scheduler, executor, drafter, requests, warmUp } = this.parts;
    this.announceRunning();
    warmUp?.giveWay();
    const began = performance.now();
    const { draftRoom } = planned;
    const plan = drafter && draftRoom ? scheduler.withDrafts(planned, drafter.propose(draftRoom)) : planned;

    this.readAhead(plan);
    const { picked, transferred, restored } = executor.run(plan, requests);
    const sampled = this.requireSound(plan, picked);
    const result = { transferred, restored, picks: this.picksOf(plan, sampled) };

    const prompts = onlyDecodes(plan) ? undefined : this.promptProgress(plan);
    const advances = scheduler.commit(plan, result);
    for (const { id, finished } of advances) if (finished) requests.remove(id);

    const { load } = scheduler;
    const milliseconds = plan.chunks.length > 0 || plan.transfer ? performance.now() - began : 0;
    const coldShape = warmUp?.coldShapeOf(plan.chunks, load.usedCells);
    return { plan, result, sampled, advances, milliseconds, prompts, load, coldShape };
  }

  private readAhead({ chunks }: StepPlan): void {
    const { ngrams, requests, scheduler } = this.parts;
    for (const { id, tokens, samples } of chunks) {
      if (!samples) ngrams?.beforeStep(requests.generationOf(id), scheduler.progressOf(id).computed + tokens.length);
    }
  }

  /** The loop pauses while its only work is a save for which the disk is too far behind. Otherwise it would spin. */
  private pauseForDisk(): number {
    const { scheduler, archiver } = this.parts;
    return scheduler.load.running === 0 && scheduler.saving === "awaited" && archiver?.congested ? DISK_POLL_MS : 0;
  }

  /** The front is told before the step, so that it knows which requests to suspect if the step kills the worker. */
  private announceRunning(): void {
    const ids = this.parts.scheduler.runningIds;
    if (ids.join() !== this.announced) this.parts.outbox.send({ type: "running", ids });
    this.announced = ids.join();
  }

  /** A generation ends at an end token, unless its reply is dictated. A refused one gets no token, and ends too. */
  private picksOf({ chunks }: StepPlan, sampled: Sampled[][]): StepResult["picks"] {
    const { requests, vocabulary } = this.parts;
    return chunks.map(({ id }, index) => {
      const tokens = (sampled[index] ?? []).map(({ token }) => token);
      const ends = tokens.some((token) => vocabulary.isEnd(token)) && !requests.generationOf(id).forced;
      return { tokens, ended: tokens.length === 0 || ends };
    });
  }

  /** Call this before the plan is committed, since the scheduler then forgets the requests that have finished. */
  private promptProgress({ chunks }: StepPlan): StepRecord["prompts"] {
    const { scheduler, requests } = this.parts;
    return chunks.flatMap(({ id, tokens, draftCount }) => {
      if (!requests.generationOf(id).reportsProgress) return [];
      const { computed, cachedTokens } = scheduler.progressOf(id);
      return { id, cachedTokens, processedTokens: computed + tokens.length - draftCount };
    });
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
