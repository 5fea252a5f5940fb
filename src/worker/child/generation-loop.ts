import type { Generation, Sampled } from "../../inference/generation.ts";
import type { SlotStatus } from "../../inference/inference.ts";
import type { Vocabulary } from "../../inference/vocabulary.ts";
import type { Picked } from "../../runtime/core/sampler.ts";
import type { Scheduler } from "../../scheduler/scheduler.ts";
import type { Plan } from "../../scheduler/types.ts";
import { RequestError } from "../../support/errors.ts";
import { faultOf } from "../calls.ts";
import type { FromWorker, StepReport } from "../protocol.ts";
import type { Archiver } from "./archiver.ts";
import type { Device } from "./device.ts";
import { BrokenLogits, Loop } from "./loop.ts";
import type { Requests } from "./requests.ts";

/** Idle work waits for a pause this long, since one request often follows close on another. */
const PAUSE_MS = 250;

export interface GenerationParts {
  scheduler: Scheduler;
  device: Device;
  requests: Requests;
  vocabulary: Vocabulary;
  archiver?: Archiver;
  parallel: number;
  send(message: FromWorker): void;
}

/** The step loop: plan, run, commit, report. */
export class GenerationLoop extends Loop {
  constructor(private readonly parts: GenerationParts) {
    super();
  }

  async run(): Promise<never> {
    const { scheduler, archiver } = this.parts;
    for (let paused = false; ; await this.breathe()) {
      archiver?.saveUnderPressure();
      const plan = scheduler.plan();
      if (plan) {
        this.parts.send(this.step(plan));
        paused = false;
      } else if (!paused) {
        this.parts.send(this.emptyReport());
        paused = !(await this.sleep(PAUSE_MS));
      } else if (archiver?.congested) {
        await this.sleep(PAUSE_MS);
      } else if (!archiver?.saveNext()) {
        await this.sleep();
      }
    }
  }

  private step(plan: Plan): StepReport {
    const { scheduler, device, requests, vocabulary, archiver } = this.parts;
    const began = performance.now();
    const { transferred, picked } = device.run(plan, requests);
    const sampled = this.requireSound(plan, picked);
    const picks = sampled.map((each) => {
      const tokens = each.map(({ token }) => token);
      return { tokens, ended: tokens.length === 0 || tokens.some((token) => vocabulary.isEnd(token)) };
    });
    const advances = scheduler.commit(plan, { transferred, picks });

    const outputs = advances.flatMap(({ id, chunk, finished, cachedTokens }) => {
      if (finished) requests.remove(id);
      const tokens = sampled[chunk] ?? [];
      const draftedTokens = plan.chunks[chunk]?.draftCount ?? 0;
      return tokens.length > 0 ? { id, tokens, finished, cachedTokens, draftedTokens } : [];
    });
    const milliseconds = plan.chunks.length > 0 || plan.transfer ? performance.now() - began : 0;
    archiver?.recordStep(plan, milliseconds);
    const block = transferred && plan.transfer?.kind === "restore" ? plan.transfer.block : { start: 0, end: 0 };
    const { admitted, preempted } = plan;
    return {
      ...this.emptyReport(),
      milliseconds,
      admitted,
      preempted,
      outputs,
      restoredTokens: block.end - block.start,
    };
  }

  /** Each chunk's tokens. A request for which no token is allowed is refused here, and gets none. */
  private requireSound({ chunks }: Plan, picked: Picked[]): Sampled[][] {
    const idsWith = (result: Picked) => chunks.filter((_, index) => picked[index] === result).map(({ id }) => id);
    if (picked.includes("broken")) throw new BrokenLogits(idsWith("broken"));
    for (const id of idsWith("stuck")) {
      const stuck = new RequestError("invalid", "the grammar, logit_bias and ignore_eos together allow no next token");
      this.parts.send({ type: "refused", id, fault: faultOf(stuck) });
    }
    return picked.map((each) => (typeof each === "string" ? [] : each));
  }

  private emptyReport(): StepReport {
    const { load } = this.parts.scheduler;
    return { type: "step", milliseconds: 0, admitted: [], outputs: [], preempted: 0, restoredTokens: 0, load };
  }

  override submit(id: number, generation: Generation, generated: number[]): void {
    this.parts.scheduler.add(this.parts.requests.add(id, generation, generated));
    this.wake();
  }

  cancel(id: number): void {
    this.parts.scheduler.remove(id);
    this.parts.requests.remove(id);
  }

  slots(): SlotStatus[] {
    const lengths = this.parts.scheduler.runningLengths;
    return Array.from({ length: this.parts.parallel }, (_, id) => ({
      id,
      processing: id < lengths.length,
      tokens: lengths[id] ?? 0,
    }));
  }

  override async eraseCache(): Promise<number> {
    const cells = this.parts.scheduler.eraseCache();
    this.wake();
    await this.parts.archiver?.erase();
    return cells;
  }

  override async flush(milliseconds: number): Promise<void> {
    await this.parts.archiver?.flush(milliseconds);
  }
}
