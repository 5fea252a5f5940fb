import type { NamedWorkload } from "./workloads/catalog.ts";

/** Workloads that share one start of a server, and the slots and context that they need. */
export interface Session {
  workloads: NamedWorkload[];
  parallel: number;
  contextSize: number;
}

const SLOT_TOKENS = 6144;

/**
 * Groups workloads into starts of a server. llama-server divides its context evenly among its slots, so short requests,
 * single long requests and concurrent long requests each need a start with different sizes. A server whose `flags` set
 * both its slots and its context is started once.
 */
export function planSessions(workloads: NamedWorkload[], flags: string[] = []): Session[] {
  // The margin is there because a prompt may have a few more tokens than words.
  const room = ({ tokens = 0 }: NamedWorkload) => Math.max(SLOT_TOKENS, Math.ceil((tokens + 64) / 256) * 256);
  const turn = ({ once }: NamedWorkload) => (once === "untouched" ? 0 : 1);
  const ordered = workloads.toSorted((a, b) => turn(a) - turn(b));
  const long = ordered.filter((each) => room(each) > SLOT_TOKENS);
  const bySize = [
    ordered.filter((each) => !long.includes(each)),
    long.filter(({ streams }) => streams === 1),
    long.filter(({ streams }) => streams > 1),
  ];
  const groups = sets(flags, "-c", "--ctx-size") && sets(flags, "-np", "--parallel") ? [ordered] : bySize;
  return groups
    .filter((group) => group.length > 0)
    .map((group) => {
      const parallel = Math.max(...group.map(({ streams }) => streams));
      return { workloads: group, parallel, contextSize: parallel * Math.max(...group.map(room)) };
    });
}

/** A server's arguments. The model, the slots and the context are left out where `flags` set them. */
export function serverFlags(model: string, { parallel, contextSize }: Session, flags: string[]): string[] {
  const unless = (short: string, long: string, value: string | number) =>
    sets(flags, short, long) ? [] : [short, `${value}`];
  return [
    ...(sets(flags, "--models-dir") ? [] : unless("-m", "--model", model)),
    ...unless("-c", "--ctx-size", contextSize),
    ...unless("-np", "--parallel", parallel),
    ...flags,
  ];
}

function sets(flags: string[], ...spellings: string[]): boolean {
  return flags.some((flag) => spellings.includes(flag.replace(/=.*/s, "")));
}
