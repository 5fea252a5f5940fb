import { Admission, type CacheHelpers, type Obstacle } from "./admission.ts";
import { cutBatch } from "./chunks.ts";
import { type Drafter, draftRoom, withDrafts } from "./drafts.ts";
import { type CachedPrompt, Pool } from "./pool.ts";
import { Sequence } from "./sequence.ts";
import type { Advance, Limits, Operation, Request, StepPlan, StepResult, Transfer } from "./types.ts";

/** Decides what each step computes. It has no clock and does no I/O: `plan`, run the plan, `commit`. */
export class Scheduler {
  private readonly pool: Pool;
  private readonly admission: Admission;
  private readonly sequences = new Map<number, Sequence>();
  private readonly waiting: Sequence[] = [];
  /** Oldest first. */
  private readonly running: Sequence[] = [];
  /** What holds up the head of the queue, kept so that a step need not look at its prompt again. */
  private obstacle?: Obstacle;
  private steps = 0;

  constructor(
    private readonly limits: Limits,
    private readonly helpers: CacheHelpers & { drafter?: Drafter } = {},
  ) {
    this.pool = new Pool(limits);
    this.admission = new Admission(limits, this.pool, helpers);
  }

  get load(): { running: number; waiting: number; usedCells: number } {
    return { running: this.running.length, waiting: this.waiting.length, usedCells: this.pool.usedCells };
  }

  get runningIds(): number[] {
    return this.running.map(({ id }) => id);
  }

  /** The lengths of the running requests. */
  get runningLengths(): number[] {
    return this.running.map(({ tokens }) => tokens.length);
  }

  add(request: Request): void {
    const sequence = new Sequence(request);
    this.sequences.set(request.id, sequence);
    this.waiting.push(sequence);
  }

  /** Ends a request, if it has not ended yet. What it computed stays cached. */
  remove(id: number): void {
    const sequence = this.sequences.get(id);
    if (!sequence) return;
    this.sequences.delete(id);
    this.obstacle = undefined;
    if (this.running.includes(sequence)) this.stop(sequence);
    else this.waiting.splice(this.waiting.indexOf(sequence), 1);
  }

  /** The next step, or nothing if there is no work. */
  plan(): StepPlan | undefined {
    const admitted = this.admitWaiting();
    const preempted = this.makeRoom();
    const transfers = this.running.map(nextTransfer);
    const ready = this.running.filter((_, index) => !transfers[index]);
    const chunks = ready.length > 0 ? cutBatch(ready, this.limits) : [];
    const operations = this.pool.takeOperations();
    if (this.running.length === 0 && operations.length === 0) return undefined;
    // A tile can take many steps to encode, and a restore must not wait behind it.
    const transfer = transfers.find((each) => each?.kind === "restore") ?? transfers.find(Boolean);
    return this.offerDrafts({ operations, transfer, chunks, admitted, preempted });
  }

  /** The plan with a draft for each tip of its `draftRoom`. That is then the plan to run and to commit. */
  withDrafts(plan: StepPlan, drafts: readonly number[][]): StepPlan {
    return withDrafts(plan, drafts, this.limits);
  }

  /** Advances the state by a plan that the device has run. */
  commit({ transfer, chunks }: StepPlan, result: StepResult): Advance[] {
    this.steps++;
    if (transfer) this.commitTransfer(transfer, result.transferred);
    return chunks.flatMap((chunk, index) => {
      const sequence = this.sequence(chunk.id);
      const { tokens = [], ended = false } = result.picks[index] ?? {};
      const accepted = Math.max(0, tokens.length - 1);
      sequence.tokens.push(...tokens);
      const kept = chunk.tokens.length - chunk.draftCount + accepted;
      // First, or a checkpoint at the new length would hold the rejected tokens.
      if (accepted < chunk.draftCount) this.pool.dropFrom(chunk.slot, chunk.position + kept);
      this.advance(sequence, kept);
      if (!chunk.samples) return [];

      const finished = ended || sequence.room <= 0;
      if (finished) this.remove(chunk.id);
      return { id: chunk.id, chunk: index, finished, cachedTokens: sequence.cachedTokens };
    });
  }

  /** What finished requests left in the pool, most recent first. The device holds it once it has run `operations`. */
  cachedPrompts(): { operations: Operation[]; prompts: CachedPrompt[] } {
    return { operations: this.pool.takeOperations(), prompts: this.pool.cachedPrompts() };
  }

  /** Forgets every cached prompt, and returns how many cells that frees. */
  eraseCache(): number {
    const before = this.pool.usedCells;
    this.pool.shrinkTo(0);
    return before - this.pool.usedCells;
  }

  private admitWaiting(): number[] {
    const admitted: number[] = [];
    for (let next = this.waiting[0]; next && this.running.length < this.limits.parallel; next = this.waiting[0]) {
      const { obstacle } = this;
      if (obstacle && (obstacle.kind === "cells" || obstacle.leader.computed < obstacle.length)) break;
      this.obstacle = this.admission.admit(next, this.running);
      if (this.obstacle) break;
      this.waiting.shift();
      this.running.push(next);
      admitted.push(next.id);
    }
    return admitted;
  }

  /** Frees the cells that the running requests are known to need: from the cache, then from the newest request. */
  private makeRoom(): number {
    for (let preempted = 0; ; preempted++) {
      const allowed = this.limits.cells - this.promisedCells();
      // Cached prompts make way for drafts, but no request does.
      this.pool.shrinkTo(allowed - this.limits.draftTokens);
      const newest = this.running.at(-1);
      if (this.pool.usedCells <= allowed || !newest) return preempted;
      this.stop(newest);
      this.waiting.unshift(newest);
      this.obstacle = { kind: "cells" };
    }
  }

  private offerDrafts(plan: StepPlan): StepPlan {
    const { limits, pool, helpers } = this;
    const served = this.running.filter(({ id }) => plan.chunks.some((chunk) => chunk.id === id));
    const room = draftRoom(served, limits, limits.cells - pool.usedCells - this.promisedCells());
    if (!room) return plan;
    const open = { ...plan, draftRoom: room };
    return helpers.drafter ? this.withDrafts(open, helpers.drafter.propose(served, room.budget)) : open;
  }

  private commitTransfer(transfer: Transfer, worked: boolean): void {
    const sequence = this.sequence(transfer.id);
    if (transfer.kind === "span") {
      if (worked) this.advance(sequence, sequence.spans[transfer.index]?.cells ?? 0);
      else this.pool.dropFrom(transfer.slot, transfer.position);
    } else if (worked) {
      sequence.blocks.shift();
      this.advance(sequence, transfer.block.end - transfer.block.start);
      sequence.reuse(sequence.computed);
    } else {
      sequence.blocks = [];
    }
  }

  private advance(sequence: Sequence, cells: number): void {
    this.pool.append(sequence.slot, sequence.tokens.slice(sequence.computed, sequence.computed + cells));
    sequence.computed += cells;
    sequence.servedAt = this.steps;
    if (sequence.marks.delete(sequence.computed)) this.pool.checkpoint(sequence.slot);
  }

  private stop(sequence: Sequence): void {
    this.running.splice(this.running.indexOf(sequence), 1);
    this.pool.release(sequence.slot);
  }

  private promisedCells(): number {
    return this.running.reduce((cells, { gap }) => cells + gap, 0);
  }

  private sequence(id: number): Sequence {
    const sequence = this.sequences.get(id);
    if (!sequence) throw new Error(`request ${id} was removed between plan and commit`);
    return sequence;
  }
}

function nextTransfer({ id, slot, blocks, spans, computed, position }: Sequence): Transfer | undefined {
  if (blocks[0]) return { kind: "restore", id, slot, block: blocks[0] };
  const index = spans.findIndex(({ start }) => start === computed);
  return index < 0 ? undefined : { kind: "span", id, slot, position, index };
}
