import type { ToolCall } from "../types.ts";
import type { Turn } from "./turns.ts";

/** Holds the place of a missing result, so that those after it stay with their calls. */
const MISSING = "[No result yet.]";

/** Puts the results of parallel calls in the calls' order, since most templates print no ids to pair them by. */
export function inCallOrder(turns: Turn[]): Turn[] {
  const groups: { head: Turn; results: Turn[] }[] = [];
  for (const turn of turns) {
    const last = groups.at(-1);
    if (last && turn.role === "tool") last.results.push(turn);
    else groups.push({ head: turn, results: [] });
  }
  return groups.flatMap(({ head, results }) => [head, ...ordered(results, head.calls)]);
}

function ordered(results: Turn[], calls: ToolCall[]): Turn[] {
  if (calls.length < 2) return results;
  // A call with no id is known by its name.
  const waiting = Map.groupBy(results, ({ answers }) => answers?.id || answers?.name);
  const paired = calls.map(({ id, name }) => waiting.get(id || name)?.shift());
  const placed = new Set(paired);
  const strays = results.filter((result) => !placed.has(result));
  // A result that names none of the calls takes the first free place, as it would by its position alone.
  const places = paired.map((result) => result ?? strays.shift());
  const filled = calls
    .slice(0, places.findLastIndex(Boolean) + 1)
    .map(
      ({ id, name }, index): Turn => places[index] ?? { role: "tool", text: MISSING, calls: [], answers: { id, name } },
    );
  return [...filled, ...strays];
}
