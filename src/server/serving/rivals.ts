// Which models must be unloaded for another, even if memory would hold them all.
import type { Combination, Matrix, Offer } from "./offer.ts";

/** Those of the `residents` that have to leave before `newcomer` is loaded. */
export function rivalsOf(newcomer: Offer, residents: Offer[]): Offer[] {
  const inMatrix = residents.filter(({ name, matrix }) => matrix && name !== newcomer.name).map(({ name }) => name);
  const evicted = newcomer.matrix ? cheapestEviction(newcomer.matrix, newcomer.name, inMatrix) : [];
  return residents.filter((other) => displaces(newcomer, other) || evicted.includes(other.name));
}

/** An outside server's earlier version may hold its port. */
function displaces({ name, group, outside }: Offer, other: Offer): boolean {
  if (name === other.name) return outside === true;
  if (!group || !other.group) return false;
  return group.name === other.group.name ? group.swap : group.exclusive && !other.group.persistent;
}

/** Of the sets that hold the newcomer, the first that costs least decides. A model that is in none runs alone. */
function cheapestEviction({ sets, costs }: Matrix, newcomer: string, running: string[]): string[] {
  const relevant = [newcomer, ...running];
  const expanded = new Map<string, bigint[]>();

  // A combination can stand for very many sets, so each is cut down to the relevant models, as one bit for each.
  function expand(combination: Combination): bigint[] {
    if (combination.kind === "model") {
      return [relevant.includes(combination.name) ? 1n << BigInt(relevant.indexOf(combination.name)) : 0n];
    }
    if (combination.kind === "set") return expandSet(combination.name);
    const parts = combination.parts.map(expand);
    if (combination.kind === "any") return [...new Set(parts.flat())];
    return parts.reduce((left, right) => [...new Set(left.flatMap((one) => right.map((other) => one | other)))]);
  }
  function expandSet(name: string): bigint[] {
    const combination = sets[name];
    if (combination && !expanded.has(name)) expanded.set(name, expand(combination));
    return expanded.get(name) ?? [];
  }

  const costOf = (names: string[]) => names.reduce((sum, name) => sum + (costs[name] ?? 1), 0);
  const evictions = Object.keys(sets)
    .flatMap(expandSet)
    .filter((bits) => bits & 1n)
    .map((bits) => running.filter((_, index) => !(bits & (2n << BigInt(index)))));
  return evictions.sort((a, b) => costOf(a) - costOf(b))[0] ?? running;
}
