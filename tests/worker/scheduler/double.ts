import type { DraftPolicy } from "../../../src/worker/drafting/policy.ts";
import { Scheduler } from "../../../src/worker/scheduler/scheduler.ts";
import { positionAt } from "../../../src/worker/scheduler/spans.ts";
import type {
  Chunk,
  Limits,
  Operation,
  Request,
  Save,
  SaveChoice,
  StepPlan,
  Transfer,
} from "../../../src/worker/scheduler/types.ts";
import type { ArchiveDouble } from "./archive.ts";

/** Computing a token makes a new cell. Copying shares the object, as a unified pool shares the cell. */
interface Cell {
  token: number;
  position: number;
  /** The request that computed it. */
  by: number;
}

export const LIMITS: Limits = {
  cells: 4096,
  slots: 6,
  parallel: 4,
  shares: true,
  batchSize: 64,
  busyBatchSize: 32,
  draftTokens: 0,
  sequencesPerBatch: Infinity,
  minChunk: 1,
};

/** The double's model. Every token of the context counts, and it repeats itself often enough for drafts to hit. */
export function nextToken(context: readonly number[]): number {
  const hash = context.reduce((sum, token) => Math.imul(sum ^ token, 0x01000193) >>> 0, 7);
  return hash % 8 === 0 ? (hash >>> 8) % 4 : Math.abs(context.at(-5) ?? 1);
}

/** What a request generates when nothing is batched, cached or drafted. */
export function expectedTokens({ tokens, maxLength }: Request): number[] {
  const all = [...tokens];
  while (all.length < maxLength) all.push(nextToken(all));
  return all.slice(tokens.length);
}

export function request(id: number, tokens: number[], generate: number, more: Partial<Request> = {}): Request {
  return { id, tokens, spans: [], maxLength: tokens.length + generate, reuse: true, turnEnds: [], ...more };
}

export function range(length: number, start = 0): number[] {
  return Array.from({ length }, (_, index) => start + index);
}

/**
 * A scheduler on a test double of a device, which throws where llama.cpp would abort and samples from what it really
 * holds. With `limits.checkpoints` it is recurrent: a copy takes the source's latest state, and that cannot be trimmed.
 */
export class Rig {
  readonly scheduler: Scheduler;
  readonly plans: StepPlan[] = [];
  readonly generated = new Map<number, number[]>();
  readonly cached = new Map<number, number>();
  /** How many steps each request waited for its first token. */
  readonly waited = new Map<number, number>();
  readonly finished: number[] = [];
  private readonly limits: Limits;
  private readonly requests = new Map<number, Request>();
  private readonly arrivals = new Map<number, number>();
  /** `state` is the recurrent one: the cells that have gone into it. */
  private readonly slots: { cells: Cell[]; state: Cell[] }[];
  private readonly checkpoints = new Map<number, Cell[]>();
  /** The slots and positions within the latest step at which the state was kept. */
  private foreseen = new Set<string>();
  private usedCells = 0;

  constructor(
    limits: Partial<Limits> = {},
    private readonly helpers: ConstructorParameters<typeof Scheduler>[1] & {
      archive?: ArchiveDouble;
      drafter?: DraftPolicy;
    } = {},
  ) {
    this.limits = { ...LIMITS, ...limits };
    this.scheduler = new Scheduler(this.limits, helpers);
    this.slots = range(this.limits.slots).map(() => ({ cells: [], state: [] }));
  }

  get computedTokens(): number {
    return this.plans.flatMap(({ chunks }) => chunks).reduce((sum, { tokens }) => sum + tokens.length, 0);
  }

  /** The requests whose state the device holds. */
  get held(): Set<number> {
    const cells = [...this.slots.flatMap(({ cells, state }) => [cells, state]), ...this.checkpoints.values()].flat();
    return new Set(cells.map(({ by }) => by));
  }

  add(...requests: Request[]): this {
    for (const each of requests) {
      this.requests.set(each.id, each);
      this.generated.set(each.id, []);
      this.arrivals.set(each.id, this.plans.length);
      this.scheduler.add(each);
    }
    return this;
  }

  /** Steps until there is no work. */
  drain(): this {
    for (let steps = 0; this.step(); steps++) check(steps < 100_000, "the scheduler does not finish");
    return this;
  }

  /** Saves what an idle worker would. */
  saveAll(which: SaveChoice = "any"): this {
    while (this.saveNext(which));
    return this;
  }

  step(repliesCanWait = false): boolean {
    const planned = this.scheduler.plan(repliesCanWait);
    if (!planned) return false;
    const drafts = planned.draftRoom && this.helpers.drafter?.propose(planned.draftRoom);
    const plan = drafts ? this.scheduler.withDrafts(planned, drafts) : planned;
    this.plans.push(plan);
    this.applyAll(plan.operations);
    this.foreseen = new Set(
      plan.chunks.flatMap(({ slot, checkpoints = [] }) => checkpoints.map((at) => `${slot} ${at}`)),
    );
    check(this.foreseen.size <= (this.limits.checkpointsPerStep ?? 0), "too many checkpoints within a step");
    const moved = plan.transfer ? this.transfer(plan.transfer) : { transferred: false };
    const picks = plan.chunks.map((chunk) => ({ tokens: this.compute(chunk), ended: false }));
    this.checkLimits(plan);
    for (const { id, chunk, finished, cachedTokens } of this.scheduler.commit(plan, { ...moved, picks })) {
      this.generated.get(id)?.push(...picks[chunk].tokens);
      if (!this.cached.has(id)) this.cached.set(id, cachedTokens);
      if (!this.waited.has(id)) this.waited.set(id, this.plans.length - (this.arrivals.get(id) ?? 0));
      if (finished) this.finished.push(id);
    }
    if (this.scheduler.saving) this.saveNext("due");
    return true;
  }

  private saveNext(which: SaveChoice): boolean {
    const operations = this.scheduler.saveNext(which);
    if (operations) this.applyAll(operations);
    return operations !== undefined;
  }

  private applyAll(operations: Operation[]): void {
    for (const operation of operations) this.apply(operation);
    if (operations.length > 0) this.usedCells = new Set(this.slots.flatMap(({ cells }) => cells)).size;
    check(this.usedCells === this.scheduler.load.usedCells, "the scheduler miscounts cells");
  }

  private apply(operation: Operation): void {
    if (operation.kind === "forget") return void this.checkpoints.delete(operation.checkpoint);
    const slot = this.slots[operation.slot];
    if (operation.kind === "copy") {
      const from = this.slots[operation.from];
      const whole = operation.position < 0;
      check((this.limits.shares || whole) && slot.cells.length === 0, "a copy that the pool cannot make");
      slot.cells = from.cells.filter(({ position }) => whole || position < operation.position);
      slot.state = [...from.state];
    } else if (operation.kind === "trim") {
      slot.cells = slot.cells.filter(({ position }) => position < operation.position);
      if (operation.position === 0) slot.state = [];
      check(slot.state.length <= slot.cells.length, "recurrent state cannot be trimmed");
    } else if (operation.kind === "checkpoint") {
      const within = this.foreseen.has(`${operation.slot} ${operation.position}`);
      const state = slot.state.filter(({ position }) => position < operation.position);
      check(within || state.length === slot.state.length, "a checkpoint of a state that is gone");
      this.checkpoints.set(operation.checkpoint, state);
    } else if (operation.kind === "rewind") slot.state = this.checkpoint(operation.checkpoint);
    else if (operation.kind === "strip") slot.state = [];
    else this.save(operation);
  }

  private checkpoint(id: number): Cell[] {
    check(this.checkpoints.has(id), "a checkpoint that was forgotten");
    return [...(this.checkpoints.get(id) ?? [])];
  }

  private save({ slot, block, start, end, checkpoint }: Save): void {
    const { cells, state } = this.slots[slot];
    const inRange = cells.filter(({ position }) => position >= start && position < end);
    const saved = block.kind === "cells" ? inRange : checkpoint === undefined ? state : this.checkpoint(checkpoint);
    check(saved.length === block.end - (block.kind === "cells" ? block.start : 0), "a block of the wrong length");
    check(
      saved.every(({ by }) => this.request(by).reuse),
      "a private prompt was saved",
    );
    this.helpers.archive?.write(block, saved);
  }

  private transfer(transfer: Transfer): { transferred: boolean; restored?: number } {
    const { id, slot } = transfer;
    if (transfer.kind === "span") {
      const { tokens, spans } = this.request(id);
      const { start, cells } = spans[transfer.index];
      const { position } = transfer;
      check(position === positionAt(spans, start), "a span at the wrong position");
      this.append(
        slot,
        tokens.slice(start, start + cells).map((token) => ({ token, position, by: id })),
      );
      return { transferred: true };
    }
    for (const [restored, block] of transfer.blocks.slice(0, transfer.count).entries()) {
      const saved = this.helpers.archive?.read<Cell[]>(block);
      if (!saved) return { transferred: false, restored };
      check(block.start === this.slots[slot].cells.length, "a block at the wrong position");
      if (block.kind === "cells") this.append(slot, saved);
      this.slots[slot].state = block.kind === "cells" ? [] : saved;
    }
    return { transferred: true, restored: transfer.count };
  }

  private compute({ id, slot, position, tokens, draftCount, samples }: Chunk): number[] {
    const own = this.request(id);
    check(position === positionAt(own.spans, this.slots[slot].cells.length), "a chunk at the wrong position");
    check(tokens.length > 0 && tokens.every((token) => token >= 0), "a chunk that is empty or inside a span");
    this.append(
      slot,
      tokens.map((token, index) => ({ token, position: position + index, by: id })),
    );
    const { cells, state } = this.slots[slot];
    const held = cells.map(({ token }) => token);
    const sameTokens = state.length === held.length && state.every(({ token }, index) => token === held[index]);
    check(!this.limits.checkpoints || sameTokens, "recurrent state that belongs to other tokens");
    for (const used of [cells, state]) {
      const firstOfEach = used.filter(({ by }, index) => by !== used[index - 1]?.by);
      check(
        firstOfEach.every(({ by }) => mayShare(own, this.request(by))),
        "state that is not this request's to use",
      );
    }

    const picks: number[] = [];
    for (let length = held.length - draftCount; samples; length++) {
      picks.push(nextToken(held.slice(0, length)));
      if (picks.at(-1) !== held[length]) break;
    }
    return picks;
  }

  private append(slot: number, cells: Cell[]): void {
    this.usedCells += cells.length;
    this.slots[slot].cells.push(...cells);
    if (this.limits.checkpoints) this.slots[slot].state.push(...cells);
  }

  private checkLimits({ chunks, padding = [], transfer }: StepPlan): void {
    const { limits } = this;
    const lengths = [...chunks.map(({ tokens }) => tokens.length), ...padding.map(({ length }) => length)];
    for (const { slot, position } of padding) {
      const last = this.slots[slot].cells.at(-1);
      const end = last ? positionAt(this.request(last.by).spans, this.slots[slot].cells.length) : 0;
      check(position === end && chunks.every((chunk) => chunk.slot !== slot), "padding at the wrong place");
    }
    const computing = [...chunks, ...(transfer?.kind === "span" ? [transfer] : [])];
    check(this.usedCells <= limits.cells, "the pool overflows");
    // A draft that llama.cpp cut into two micro-batches could not be taken back.
    const microBatches = chunks.some(({ draftCount }) => draftCount > 0) ? 1 : (limits.microBatches ?? 1);
    check(lengths.reduce((sum, length) => sum + length, 0) <= microBatches * limits.batchSize, "the batch overflows");
    check(chunks.reduce((sum, chunk) => sum + chunk.draftCount, 0) <= limits.draftTokens, "too many draft tokens");
    check(chunks.length <= Math.min(limits.parallel, limits.sequencesPerBatch), "too many sequences");
    check(!limits.ladder || lengths.every((length) => limits.ladder?.includes(length)), "a chunk off the ladder");
    check(this.checkpoints.size <= (limits.checkpoints ?? 0), "too many checkpoints");
    check(new Set(computing.map(({ id }) => this.request(id).adapters)).size <= 1, "two sets of adapters in a step");
  }

  private request(id: number): Request {
    return this.requests.get(id) as Request;
  }
}

function mayShare(a: Request, b: Request): boolean {
  return a === b || (a.reuse && b.reuse && a.salt === b.salt && a.adapters === b.adapters);
}

function check(holds: boolean, problem: string): void {
  if (!holds) throw new Error(problem);
}

/** The options of a property test. `runs` is the usual count. Shrinking a long schedule takes minutes, so it is opt-in. */
export function seeded(runs: number) {
  return {
    seed: Number(process.env.SEED ?? 1),
    numRuns: Number(process.env.RUNS ?? runs),
    endOnFailure: !process.env.SHRINK,
  };
}
