import { AdapterTurns } from "./adapter-turns.ts";
import { Admission } from "./admission.ts";
import type { CachedPrompt } from "./cached-prompt.ts";
import { cutBatch } from "./chunks.ts";
import { dictatedDrafts, draftRoom, withDrafts } from "./drafts.ts";
import { padded } from "./padding.ts";
import { Pool } from "./pool.ts";
import { Queue } from "./queue.ts";
import { Retention } from "./retention.ts";
import { Rounds } from "./rounds.ts";
import { insertByRank, Sequence } from "./sequence.ts";
import { nextTransfer, takesTokens } from "./transfers.ts";
import type {
  Advance,
  Archive,
  Chunk,
  Draft,
  Limits,
  Operation,
  Recorder,
  Request,
  SaveChoice,
  SlotEnd,
  StepPlan,
  StepResult,
  Transfer,
} from "./types.ts";

/** Decides what each step computes. It has no clock and does no I/O: `plan`, run the plan, `commit`. */
export class Scheduler {
  private readonly pool: Pool;
  private readonly retention: Retention;
  private readonly queue: Queue;
  private readonly turns = new AdapterTurns();
  private readonly rounds = new Rounds();
  private readonly sequences = new Map<number, Sequence>();
  /** In the order of rank. */
  private readonly running: Sequence[] = [];
  private arrivals = 0;
  private steps = 0;

  constructor(
    private readonly limits: Limits,
    private readonly helpers: { archive?: Archive; history?: Recorder } = {},
  ) {
    this.pool = new Pool(limits);
    this.retention = new Retention(limits, this.pool, helpers.archive);
    this.queue = new Queue(new Admission(limits, this.pool, this.retention, helpers.archive), this.retention);
  }

  /** Work ahead does not count as running. */
  get load(): { running: number; waiting: number; usedCells: number } {
    const running = this.running.filter(({ request }) => !request.ahead).length;
    return { running, waiting: this.queue.size, usedCells: this.pool.usedCells };
  }

  get runningIds(): number[] {
    return this.running.map(({ id }) => id);
  }

  get runningLengths(): number[] {
    return this.running.map(({ tokens }) => tokens.length);
  }

  /** It is `due` if a cached prompt has to be saved to free its slot, and `awaited` if a request waits for that. */
  get saving(): "due" | "awaited" | undefined {
    if (this.queue.needsSlot) return "awaited";
    return this.retention.pressed ? "due" : undefined;
  }

  /** How many of a request's tokens have their cells, and how many of those came from a cache. */
  progressOf(id: number): Readonly<Pick<Sequence, "computed" | "cachedTokens">> {
    return this.sequence(id);
  }

  /** Where the slots should end on the device, once `plan` has returned nothing. */
  slotEnds(): SlotEnd[] {
    return this.pool.slotEnds();
  }

  add(request: Request): void {
    const sequence = new Sequence(request, this.arrivals++, this.rounds.next(request, [...this.sequences.values()]));
    this.sequences.set(request.id, sequence);
    this.queue.add(sequence);
  }

  /** Ends a request, if it has not ended yet. What it computed stays cached. */
  remove(id: number): void {
    const sequence = this.sequences.get(id);
    if (!sequence) return;
    this.sequences.delete(id);
    if (this.running.includes(sequence)) this.stop(sequence);
    else this.queue.remove(sequence);
    const { request, tokens, computed, cachedTokens } = sequence;
    if (computed > 0 && !request.ahead) this.helpers.history?.add(request, tokens, cachedTokens);
    this.queue.retry();
  }

  /** The next step, or nothing if there is no work. If `repliesCanWait`, prompts that fill a batch get it alone. */
  plan(repliesCanWait = false): StepPlan | undefined {
    const { limits, pool, running } = this;
    const { admitted, preempted } = this.chooseRunning();
    const served = this.turns.select(running);
    // Work ahead takes short steps, since a request that arrives meanwhile waits for the step to end.
    const worksAhead = running.some(({ request }) => request.ahead);
    const batchSize = worksAhead ? limits.busyBatchSize : limits.batchSize;
    // A stream waits for the step too, even one that sits it out.
    const microBatches = worksAhead || running.some(({ gap }) => gap === 1) ? 1 : limits.microBatches;
    const chunks = cutBatch(served.filter(takesTokens), { ...limits, batchSize, microBatches }, repliesCanWait);
    const next = nextTransfer(running, served, this.helpers.archive?.cellsPerStep(chunks.length === 0) ?? 0);
    // Only the cells that this step and its drafts need are evicted, so that the step has few blocks to save.
    const needed = tokensIn(chunks) + (next?.cells ?? 0);
    if (running.length > 0) this.retention.shrinkTo(limits.cells - needed - limits.draftTokens);
    const operations = pool.takeOperations();
    if (this.sequences.size === 0 && operations.length === 0) return undefined;
    const plan = { operations, transfer: next?.transfer, chunks, admitted, preempted };
    return this.offerDrafts(padded(plan, pool, limits), limits.cells - pool.usedCells - needed);
  }

  /** The plan with a draft for each tip of its `draftRoom`. That is then the plan to run and to commit. */
  withDrafts(plan: StepPlan, drafts: readonly Draft[]): StepPlan {
    return padded(withDrafts(plan, drafts, this.limits), this.pool, this.limits);
  }

  /** Advances the state by a plan that the device has run. */
  commit({ transfer, chunks }: StepPlan, result: StepResult): Advance[] {
    this.steps++;
    this.turns.spend(tokensIn(chunks));
    this.notePassed(chunks);
    if (transfer) this.commitTransfer(transfer, result);
    return chunks.flatMap((chunk, index) => {
      const sequence = this.sequence(chunk.id);
      const { tokens = [], ended = false } = result.picks[index] ?? {};
      const accepted = Math.max(0, tokens.length - 1);
      sequence.tokens.push(...tokens);
      const kept = chunk.tokens.length - chunk.draftCount + accepted;
      // The rejected tokens are dropped first, or a checkpoint at the new length would include them.
      if (accepted < chunk.draftCount) this.pool.dropFrom(chunk.slot, chunk.position + kept);
      // The sequence advances to each checkpoint within the chunk in turn, as if a chunk had ended there.
      const end = sequence.computed + kept;
      for (const position of chunk.checkpoints ?? []) this.advance(sequence, position - sequence.position);
      this.advance(sequence, end - sequence.computed);
      if (!chunk.samples) return [];

      const finished = ended || sequence.room <= 0;
      if (finished) this.remove(chunk.id);
      return { id: chunk.id, chunk: index, finished, cachedTokens: sequence.cachedTokens, partedAt: sequence.partedAt };
    });
  }

  /** The operations that save one more block between steps, if there is one. */
  saveNext(which: SaveChoice): Operation[] | undefined {
    const found = which === "due" ? this.retention.saveDue() : this.retention.saveAny(which === "landmarks");
    return found ? this.pool.takeOperations() : undefined;
  }

  /** What finished requests left in the pool, most recent first. The device holds it once it has run `operations`. */
  cachedPrompts(): { operations: Operation[]; prompts: CachedPrompt[] } {
    return { operations: this.pool.takeOperations(), prompts: this.retention.cached };
  }

  /** Forgets every cached prompt, and returns how many cells that frees. */
  eraseCache(): number {
    const before = this.pool.usedCells;
    this.retention.erase();
    return before - this.pool.usedCells;
  }

  /** Starts the requests that can start. If the running ones outgrow the pool, the last in rank are preempted. */
  private chooseRunning(): Pick<StepPlan, "admitted" | "preempted"> {
    const { limits, queue, running } = this;
    const chosen = { admitted: [] as number[], preempted: 0 };
    const preempt = () => {
      const last = running.at(-1) as Sequence;
      this.stop(last);
      queue.add(last, { kind: "cells" });
      chosen.preempted++;
    };
    // A prompt whose save is still queued can be found in neither the pool nor the archive, so admission waits a step.
    while (running.length < limits.parallel && !this.pool.willSave) {
      const next = queue.admitNext(running, preempt);
      if (!next) break;
      insertByRank(running, next);
      this.rounds.start(next);
      next.servedAt = this.steps;
      chosen.admitted.push(next.id);
    }
    while (running.length > 0 && this.outgrown()) preempt();
    return chosen;
  }

  private outgrown(): boolean {
    const { pool, running } = this;
    const free = running.reduce((cells, { gap }) => cells - gap, this.limits.cells);
    return pool.usedCells > free && pool.pinnedCells(running.map(({ slot }) => slot)) > free;
  }

  private offerDrafts(plan: StepPlan, spareCells: number): StepPlan {
    const decoding = this.running.filter(({ id, gap }) => gap === 1 && plan.chunks.some((chunk) => chunk.id === id));
    const room = draftRoom(decoding, tokensIn(plan.chunks), this.limits, spareCells);
    if (!room) return plan;
    const open = { ...plan, draftRoom: room };
    const drafts = dictatedDrafts(room);
    return drafts ? this.withDrafts(open, drafts) : open;
  }

  private notePassed(chunks: readonly Chunk[]): void {
    const prompts = chunks.filter(({ id }) => this.sequence(id).gap > 1);
    if (prompts.length === 0) return;
    for (const sequence of this.running) {
      sequence.passed = 2 * tokensIn(prompts.filter(({ id }) => id === sequence.id)) < tokensIn(prompts);
    }
  }

  private commitTransfer(transfer: Transfer, { transferred, restored = 0 }: StepResult): void {
    const sequence = this.sequence(transfer.id);
    if (transfer.kind === "span") {
      if (transferred) this.advance(sequence, sequence.spans[transfer.index]?.cells ?? 0);
      else this.pool.dropFrom(transfer.slot, transfer.position);
      return;
    }
    const last = sequence.blocks[restored - 1];
    sequence.blocks = sequence.blocks.slice(restored);
    if (last) this.advance(sequence, last.end - sequence.computed);
    sequence.reuse(sequence.computed);
    if (transferred) return;
    // The archive has dropped the block. Cells are of no use without a checkpoint, so the request is admitted anew.
    this.stop(sequence);
    this.queue.add(sequence);
  }

  private advance(sequence: Sequence, cells: number): void {
    this.pool.append(sequence.slot, sequence.tokens.slice(sequence.computed, sequence.computed + cells));
    sequence.computed += cells;
    sequence.servedAt = this.steps;
    // A slot that is being restored has no state for a checkpoint until its last block has come.
    if (sequence.blocks.length > 0 || !sequence.marks.delete(sequence.computed)) return;
    this.pool.checkpoint(sequence.slot, (slot, length) => this.retention.saveCheckpoint(slot, length));
  }

  private stop(sequence: Sequence): void {
    this.running.splice(this.running.indexOf(sequence), 1);
    this.retention.release(sequence);
  }

  private sequence(id: number): Sequence {
    const sequence = this.sequences.get(id);
    if (!sequence) throw new Error(`request ${id} was removed between plan and commit`);
    return sequence;
  }
}

function tokensIn(chunks: readonly Chunk[]): number {
  return chunks.reduce((sum, { tokens }) => sum + tokens.length, 0);
}
