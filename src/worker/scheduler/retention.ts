import { CachedPrompt } from "./cached-prompt.ts";
import type { Pool } from "./pool.ts";
import type { PrefixNode, Reach } from "./prefix-tree.ts";
import type { Sequence } from "./sequence.ts";
import { outsideSpans } from "./spans.ts";
import { type Archive, EXPENSIVE_CELLS, type Limits, type Request } from "./types.ts";

/** A request takes a cached prompt's slot, instead of sharing its cells, if at most this fraction of it is lost. */
const TAKEOVER_LOSS = 0.1;

/** Cached prompts give up cells from their end, at least this many at a time. */
const EVICTION_STEP = 128;

/** A step saves at most this many blocks to free a slot. If there are more, the request waits while they are saved. */
const BLOCKS_AT_ONCE = 2;

/** A prompt that is this many times as long as the shortest is among the last to lose its slot. */
const MUCH_LONGER = 8;

/**
 * Decides which cached prompts stay in the pool, by the GreedyDual algorithm. A prompt's value is the cost of getting
 * it back, plus the clock's reading when its request ended. The least valuable is evicted first, and the clock advances
 * to its value, so even a long prompt is evicted once it is no longer used. Expensive cells are saved as they are
 * evicted.
 */
export class Retention {
  /** By slot, least recently used first. */
  private readonly prompts = new Map<number, CachedPrompt>();
  /**
   * For each slot, the length up to which its cells must be saved before they are evicted. Once the end of a prompt has
   * been saved, the cells before it must be saved too, or the saved blocks could never be restored.
   */
  private readonly owed = new Map<number, number>();
  /** The prompt whose slot would have been taken if it had been saved. */
  private due?: CachedPrompt;
  private clock = 0;

  constructor(
    private readonly limits: Limits,
    private readonly pool: Pool,
    private readonly archive?: Archive,
  ) {}

  /** Most recently used first. */
  get cached(): CachedPrompt[] {
    return [...this.prompts.values()].reverse();
  }

  /** Whether a prompt has to be saved for its slot to be taken. */
  get pressed(): boolean {
    return this.due !== undefined;
  }

  /** Takes back the slot of a request that has stopped. */
  release(sequence: Sequence): void {
    const { pool, archive } = this;
    const { slot } = sequence;
    pool.release(slot, sequence.blocks.length > 0);
    if (!sequence.request.reuse) pool.shorten(slot, 0);
    if (pool.length(slot) > 0) this.prompts.set(slot, new CachedPrompt(sequence, this.clock, pool, archive));
  }

  /** Frees a slot for a request that starts from `match`. Returns nothing if every prompt must be saved first. */
  vacate(match: Reach | undefined, restores: boolean, ahead?: Request["ahead"]): number | undefined {
    const kept = ({ slot }: CachedPrompt) => (match?.node.holders.has(slot) ? match.length : 0);
    const replaced = this.replacedBy(ahead);
    if (replaced) replaced.replaced = true;
    let continued = match && this.promptToTakeOver(match, restores);
    // Work ahead leaves the old branch its slot if there is an empty one, since the client may yet continue that.
    if (match && continued === replaced && this.pool.canCopy(match.length)) continued = undefined;
    const empty = continued ? undefined : this.pool.emptySlot();
    if (empty !== undefined) return empty;
    const prompt = continued ?? this.promptToDrop(kept);
    if (!prompt) return undefined;
    if (!continued) this.beginEviction(prompt);
    this.saveAbove(prompt, kept(prompt));
    this.forget(prompt);
    if (continued && !ahead) this.dropOldBranch(continued);
    return prompt.slot;
  }

  /** Evicts the ends of cached prompts until at most `cells` are in use, or no more can be freed. */
  shrinkTo(cells: number): void {
    const { pool } = this;
    const tipOf = ({ slot }: CachedPrompt) => pool.path(slot).at(-1) as PrefixNode;
    const unused = (node: PrefixNode) => pool.idleHolders(node).length === node.holders.size;
    while (pool.usedCells > cells) {
      const ranked = this.ranked().filter((each) => unused(tipOf(each)));
      // Trimming a prompt whose cells a longer prompt also holds would free nothing, so the longer one is trimmed
      // first.
      const prompt = ranked.find(({ ownCells }) => ownCells > 0) ?? ranked[0];
      if (!prompt) return;
      const wanted = prompt.length - Math.max(pool.usedCells - cells, EVICTION_STEP);
      const length = outsideSpans(prompt.content.spans, Math.max(wanted, tipOf(prompt).start));
      this.beginEviction(prompt);
      this.saveAbove(prompt, length);
      pool.shorten(prompt.slot, length);
      if (length === 0) this.forget(prompt);
    }
  }

  /** Drops every cached prompt, and saves none. */
  erase(): void {
    this.owed.clear();
    for (const prompt of this.cached) this.drop(prompt);
  }

  /**
   * Saves a checkpoint that is about to be forgotten, with the short block that leads up to it. The whole blocks before
   * those are saved with the rest of the prompt. In a divided context, that would hold the step up for too long.
   */
  saveCheckpoint(slot: number, length: number): void {
    const { archive, pool } = this;
    const content = pool.contentOf(slot);
    if (!archive || !content || !this.limits.shares || length < EXPENSIVE_CELLS || length > archive.room) return;
    const blocks = archive.divide(content, length, [length]).slice(-2);
    for (const block of blocks) if (!archive.has(block)) pool.save(slot, block);
  }

  /** Saves a block of the prompt whose slot is wanted, and returns whether there was one. */
  saveDue(): boolean {
    const { due } = this;
    if (due?.save(due.length - due.ownCells, due.length, 1)) return true;
    this.due = undefined;
    return false;
  }

  /**
   * Saves a block of the most recently used prompt that lacks one, and returns whether there was one. With
   * `toLandmarks`, each prompt is saved only as far as the checkpoints that outlast its present turn.
   */
  saveAny(toLandmarks: boolean): boolean {
    // Older prompts beyond the archive's size would only push newer ones out.
    let room = this.archive?.room ?? 0;
    const counted = new Set<PrefixNode>();
    for (const prompt of this.cached.filter(({ length, replaced }) => length >= EXPENSIVE_CELLS && !replaced)) {
      const path = this.pool.path(prompt.slot).filter((node) => !counted.has(node));
      const fresh = path.reduce((cells, { tokens }) => cells + tokens.length, 0);
      const wanted = toLandmarks ? this.pool.state.lastingLength(prompt.slot) : prompt.length;
      if (prompt.save(0, Math.min(wanted, prompt.length - Math.max(0, fresh - room)), 1)) return true;
      for (const node of path) counted.add(node);
      room -= fresh;
      if (room <= 0) break;
    }
    return false;
  }

  private replacedBy(ahead: Request["ahead"]): CachedPrompt | undefined {
    return ahead && this.cached.find(({ content }) => content.id === ahead.replaces);
  }

  /** Once a request has continued what was computed ahead, the prompt that this replaced is of no more use. */
  private dropOldBranch({ content }: CachedPrompt): void {
    const old = this.replacedBy(content.request.ahead);
    if (!old) return;
    this.saveAbove(old, 0);
    this.drop(old);
  }

  /**
   * The cached prompt that a request continues, and whose slot it may therefore take. That may drop a reply which the
   * client has not sent back, but little else.
   */
  private promptToTakeOver({ node, length }: Reach, restores: boolean): CachedPrompt | undefined {
    const holders = this.pool.idleHolders(node).flatMap((slot) => this.prompts.get(slot) ?? []);
    const inPlace = holders.find((each) => each.length === length && each.canContinue);
    const prompt = (restores ? undefined : inPlace) ?? holders[0];
    if (!prompt || !this.pool.canCopy(length)) return prompt;
    const promptLost = Math.min(prompt.length, prompt.content.request.tokens.length) - length;
    // A divided context has no spare slots, so keeping an old reply would take the slot of another conversation.
    const losesLittle = !this.limits.shares || length >= (1 - TAKEOVER_LOSS) * prompt.length;
    return losesLittle && promptLost < EXPENSIVE_CELLS ? prompt : undefined;
  }

  /**
   * The least valuable prompt that has little enough left to save to be evicted now. Very long prompts, in up to half
   * of the slots, come last, so that a run of short requests cannot evict them.
   */
  private promptToDrop(kept: (prompt: CachedPrompt) => number): CachedPrompt | undefined {
    const bySize = this.cached.sort((a, b) => b.ownCells - a.ownCells);
    const shortest = bySize.at(-1)?.ownCells ?? 0;
    const spared = bySize
      .slice(0, this.limits.slots / 2)
      .filter(({ ownCells, replaced }) => ownCells > MUCH_LONGER * shortest && !replaced);
    const ranked = this.ranked().sort((a, b) => Number(spared.includes(a)) - Number(spared.includes(b)));
    const ready = ranked.find((prompt) => {
      const from = Math.max(kept(prompt), prompt.length - prompt.ownCells);
      return prompt.unsaved(from, this.owedBy(prompt)).length <= BLOCKS_AT_ONCE;
    });
    if (ready !== ranked[0]) this.due ??= ranked[0];
    return ready;
  }

  /** Least valuable first. */
  private ranked(): CachedPrompt[] {
    const valued = [...this.prompts.values()].map((prompt) => ({ prompt, value: worthOf(prompt) }));
    return valued.sort((a, b) => a.value - b.value).map(({ prompt }) => prompt);
  }

  /** The length up to which a prompt's cells have to be saved if it is evicted. */
  private owedBy({ slot, length, ownCells, replaced }: CachedPrompt): number {
    if (!this.archive?.worthWaitingFor) return 0;
    return ownCells >= EXPENSIVE_CELLS && !replaced ? length : (this.owed.get(slot) ?? 0);
  }

  private beginEviction(prompt: CachedPrompt): void {
    this.clock = Math.max(this.clock, worthOf(prompt));
    this.owed.set(prompt.slot, this.owedBy(prompt));
  }

  /**
   * Saves the cells beyond `length` that have to be saved. Cells that another slot also holds are skipped: they are
   * saved when that slot is evicted.
   */
  private saveAbove(prompt: CachedPrompt, length: number): void {
    const { owed } = this;
    const owing = owed.get(prompt.slot) ?? 0;
    const sharedLength = prompt.length - prompt.ownCells;
    prompt.save(Math.max(length, sharedLength), owing);
    const heir = [...(prompt.shared?.holders ?? [])].find((slot) => slot !== prompt.slot);
    if (heir !== undefined && sharedLength > length)
      owed.set(heir, Math.max(owed.get(heir) ?? 0, Math.min(owing, sharedLength)));
    owed.set(prompt.slot, Math.min(owing, length));
  }

  private drop(prompt: CachedPrompt): void {
    this.pool.shorten(prompt.slot, 0);
    this.forget(prompt);
  }

  private forget(prompt: CachedPrompt): void {
    this.prompts.delete(prompt.slot);
    if (this.due === prompt) this.due = undefined;
  }
}

function worthOf(prompt: CachedPrompt): number {
  return prompt.replaced ? 0 : prompt.clock + prompt.cost;
}
