import { Scheduler } from "../../src/scheduler/scheduler.ts";
import { outsideSpans, positionAt } from "../../src/scheduler/spans.ts";
import type { Archive, Block, Content, Limits, Operation, Request, StepPlan } from "../../src/scheduler/types.ts";

/** Computing a token makes a new cell. Copying shares the object, as a unified pool shares the cell. */
interface Cell {
  token: number;
  position: number;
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

/** A test double of the prompt store, with blocks of 16 cells. Keys in `damaged` are listed but cannot be read. */
export class ArchiveDouble implements Archive {
  readonly blocks = new Map<string, Cell[]>();
  readonly damaged = new Set<string>();

  save(content: Content): void {
    const cells = cellsOf(content, 0, content.tokens.length);
    for (const { key, start, end } of divide(content, cells.length)) this.blocks.set(key, cells.slice(start, end));
  }

  blocksOf(content: Content, from: number, limit: number): Block[] {
    return divide(content, limit).filter(({ key, end }) => end > from && this.blocks.has(key));
  }
}

function divide({ tokens, spans }: Content, limit: number): Block[] {
  const ends = range(Math.floor(limit / 16), 1).map((count) => 16 * count);
  const whole = ends.filter((end) => outsideSpans(spans, end) === end);
  return whole.map((end, index) => ({ start: whole[index - 1] ?? 0, end, key: tokens.slice(0, end).join() }));
}

function cellsOf({ tokens, spans }: Content, start: number, end: number): Cell[] {
  const position = (index: number) => positionAt(spans, outsideSpans(spans, index));
  return range(end - start, start).map((index) => ({ token: tokens[index], position: position(index) }));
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
  readonly finished: number[] = [];
  private readonly limits: Limits;
  private readonly requests = new Map<number, Request>();
  private readonly slots: { cells: Cell[]; state: number[] }[];
  private readonly checkpoints = new Map<number, number[]>();

  constructor(
    limits: Partial<Limits> = {},
    private readonly helpers: ConstructorParameters<typeof Scheduler>[1] & { archive?: ArchiveDouble } = {},
  ) {
    this.limits = { ...LIMITS, ...limits };
    this.scheduler = new Scheduler(this.limits, helpers);
    this.slots = range(this.limits.slots).map(() => ({ cells: [], state: [] }));
  }

  get computedTokens(): number {
    return this.plans.flatMap(({ chunks }) => chunks).reduce((sum, { tokens }) => sum + tokens.length, 0);
  }

  add(...requests: Request[]): this {
    for (const each of requests) {
      this.requests.set(each.id, each);
      this.generated.set(each.id, []);
      this.scheduler.add(each);
    }
    return this;
  }

  /** Steps until there is no work. */
  drain(): this {
    for (let steps = 0; this.step(); steps++) check(steps < 100_000, "the scheduler does not finish");
    return this;
  }

  step(): boolean {
    const plan = this.scheduler.plan();
    if (!plan) return false;
    this.plans.push(plan);
    for (const operation of plan.operations) this.apply(operation);
    check(this.usedCells() === this.scheduler.load.usedCells, "the scheduler miscounts cells");
    const transferred = this.transfer(plan);
    const picks = plan.chunks.map((chunk) => ({ tokens: this.compute(chunk), ended: false }));
    this.checkLimits(plan);
    for (const { id, chunk, finished, cachedTokens } of this.scheduler.commit(plan, { transferred, picks })) {
      this.generated.get(id)?.push(...picks[chunk].tokens);
      if (!this.cached.has(id)) this.cached.set(id, cachedTokens);
      if (finished) this.finished.push(id);
    }
    return true;
  }

  private apply(operation: Operation): void {
    if (operation.kind === "forget") return void this.checkpoints.delete(operation.checkpoint);
    const slot = this.slots[operation.slot];
    if (operation.kind === "copy") {
      const from = this.slots[operation.from];
      check(this.limits.shares && slot.cells.length === 0, "a copy that the pool cannot make");
      slot.cells = from.cells.filter(({ position }) => position < operation.position);
      slot.state = [...from.state];
    } else if (operation.kind === "trim") {
      slot.cells = slot.cells.filter(({ position }) => position < operation.position);
      if (operation.position === 0) slot.state = [];
      check(!this.limits.checkpoints || slot.state.length <= slot.cells.length, "recurrent state cannot be trimmed");
    } else if (operation.kind === "checkpoint") {
      this.checkpoints.set(operation.checkpoint, [...slot.state]);
    } else {
      check(this.checkpoints.has(operation.checkpoint), "a rewind to a forgotten checkpoint");
      slot.state = [...(this.checkpoints.get(operation.checkpoint) ?? [])];
    }
  }

  private transfer({ transfer }: StepPlan): boolean {
    if (!transfer) return false;
    const content = this.requests.get(transfer.id) as Request;
    if (transfer.kind === "span") {
      const { start, cells } = content.spans[transfer.index];
      check(transfer.position === positionAt(content.spans, start), "a span at the wrong position");
      this.append(transfer.slot, cellsOf(content, start, start + cells));
      return true;
    }
    const { archive } = this.helpers;
    if (!archive || archive.damaged.has(transfer.block.key)) return false;
    this.append(transfer.slot, structuredClone(archive.blocks.get(transfer.block.key) ?? []));
    return true;
  }

  private compute({ id, slot, position, tokens, draftCount, samples }: StepPlan["chunks"][number]): number[] {
    const { spans } = this.requests.get(id) as Request;
    check(position === positionAt(spans, this.slots[slot].cells.length), "a chunk at the wrong position");
    check(tokens.length > 0 && tokens.every((token) => token >= 0), "a chunk that is empty or inside a span");
    this.append(
      slot,
      tokens.map((token, index) => ({ token, position: position + index })),
    );
    const { cells, state } = this.slots[slot];
    const held = cells.map(({ token }) => token);
    check(!this.limits.checkpoints || state.join() === held.join(), "recurrent state that belongs to other tokens");

    const picks: number[] = [];
    for (let length = held.length - draftCount; samples; length++) {
      picks.push(nextToken(held.slice(0, length)));
      if (picks.at(-1) !== held[length]) break;
    }
    return picks;
  }

  private append(slot: number, cells: Cell[]): void {
    this.slots[slot].cells.push(...cells);
    if (this.limits.checkpoints) this.slots[slot].state.push(...cells.map(({ token }) => token));
  }

  private checkLimits({ chunks }: StepPlan): void {
    const { limits } = this;
    const lengths = chunks.map(({ tokens }) => tokens.length);
    check(this.usedCells() <= limits.cells, "the pool overflows");
    check(lengths.reduce((sum, length) => sum + length, 0) <= limits.batchSize, "the batch overflows");
    check(chunks.reduce((sum, chunk) => sum + chunk.draftCount, 0) <= limits.draftTokens, "too many draft tokens");
    check(chunks.length <= Math.min(limits.parallel, limits.sequencesPerBatch), "too many sequences");
    check(!limits.ladder || lengths.every((length) => limits.ladder?.includes(length)), "a chunk off the ladder");
    check(this.checkpoints.size <= (limits.checkpoints ?? 0), "too many checkpoints");
  }

  private usedCells(): number {
    return new Set(this.slots.flatMap(({ cells }) => cells)).size;
  }
}

function check(holds: boolean, problem: string): void {
  if (!holds) throw new Error(problem);
}
