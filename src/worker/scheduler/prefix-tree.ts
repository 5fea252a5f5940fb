import { commonLength } from "./spans.ts";
import type { Content } from "./types.ts";

/** A run of cells that exists once in the pool, however many slots hold it. */
export interface PrefixNode {
  parent?: PrefixNode;
  children: PrefixNode[];
  start: number;
  tokens: number[];
  salt?: string;
  /** The slots whose content passes through this node. */
  holders: Set<number>;
  /** The saved recurrent or window state at the node's end. */
  checkpoint?: number;
}

/** A node that a prompt enters, and the length up to which it agrees with the path to there. */
export interface Reach {
  node: PrefixNode;
  length: number;
}

export function endOf(node: PrefixNode): number {
  return node.start + node.tokens.length;
}

/** Whether some slot holds more cells after those of a reach. */
export function continuesPast({ node, length }: Reach): boolean {
  return length < endOf(node) || node.children.length > 0;
}

/**
 * What each slot holds, and which cells they share. It mirrors the pool and not just the text: equal tokens that were
 * computed apart are siblings, since they take cells of their own.
 */
export class PrefixTree {
  /** Cells in use, each counted once. */
  cells = 0;
  private readonly root: PrefixNode = { children: [], start: 0, tokens: [], holders: new Set() };
  private readonly tips = new Map<number, PrefixNode>();

  constructor(private readonly onCheckpointLost: (checkpoint: number) => void) {}

  /** The slots that have ever held cells. */
  slots(): Iterable<number> {
    return this.tips.keys();
  }

  tip(slot: number): PrefixNode {
    return this.tips.get(slot) ?? this.root;
  }

  length(slot: number): number {
    return endOf(this.tip(slot));
  }

  /** The nodes from the root's child down to `node`. */
  pathTo(node: PrefixNode): PrefixNode[] {
    const path: PrefixNode[] = [];
    for (let each = node; each.parent; each = each.parent) path.push(each);
    return path.reverse();
  }

  /** Every node that the first `limit` tokens of some content enter. */
  reaches({ tokens, salt }: Content, limit: number): Reach[] {
    const reaches: Reach[] = [];
    const pending = this.root.children.filter((node) => node.salt === salt);
    for (let node = pending.pop(); node; node = pending.pop()) {
      const common = commonLength(tokens, node.start, node.tokens, limit - node.start);
      if (common > 0) reaches.push({ node, length: node.start + common });
      if (common === node.tokens.length) pending.push(...node.children);
    }
    return reaches;
  }

  append(slot: number, tokens: readonly number[], salt?: string): void {
    if (tokens.length === 0) return;
    let tip = this.tip(slot);
    if (tip.holders.size !== 1 || tip.checkpoint !== undefined) {
      const child = { parent: tip, children: [], start: endOf(tip), tokens: [], salt, holders: new Set([slot]) };
      tip.children.push(child);
      this.tips.set(slot, child);
      tip = child;
    }
    for (const token of tokens) tip.tokens.push(token);
    this.cells += tokens.length;
  }

  /** Gives the empty `slot` the first `length` cells of `from`. */
  share(from: number, slot: number, length: number): void {
    const tip = this.nodeEndingAt(from, length);
    for (const node of this.pathTo(tip)) node.holders.add(slot);
    this.tips.set(slot, tip);
  }

  /** Shortens a slot to `length` cells. Cells that no slot holds any more are freed. */
  trim(slot: number, length: number): void {
    const tip = this.nodeEndingAt(slot, length);
    const dropped = this.pathTo(this.tip(slot)).filter((node) => node.start >= length);
    this.tips.set(slot, tip);
    for (const node of dropped) {
      node.holders.delete(slot);
      if (node.holders.size === 0) this.remove(node);
    }
    for (const node of [tip, ...dropped]) this.mergeIntoChild(node);
  }

  private nodeEndingAt(slot: number, length: number): PrefixNode {
    let node = this.tip(slot);
    while (node.parent && node.start >= length) node = node.parent;
    if (!node.parent || endOf(node) === length) return node;

    // The lower half keeps its identity, since tips and checkpoints refer to its end.
    const { parent, start, salt, holders } = node;
    const tokens = node.tokens.splice(0, length - start);
    const upper = { parent, children: [node], start, tokens, salt, holders: new Set(holders) };
    parent.children[parent.children.indexOf(node)] = upper;
    node.parent = upper;
    node.start = length;
    return upper;
  }

  private remove(node: PrefixNode): void {
    node.parent?.children.splice(node.parent.children.indexOf(node), 1);
    this.cells -= node.tokens.length;
    if (node.checkpoint !== undefined) this.onCheckpointLost(node.checkpoint);
  }

  // Undoes a split that no longer separates anything, or paths would grow with every request.
  private mergeIntoChild(node: PrefixNode): void {
    const { parent, children, holders } = node;
    const [child] = children;
    if (!parent || !child || child.holders.size !== holders.size || node.checkpoint !== undefined) return;
    parent.children[parent.children.indexOf(node)] = child;
    child.parent = parent;
    child.start = node.start;
    child.tokens = node.tokens.concat(child.tokens);
  }
}
