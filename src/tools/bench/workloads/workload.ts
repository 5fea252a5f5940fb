import type { Random } from "../../../common/support/random.ts";
import { type Client, now, type Reply } from "../client.ts";
import type { Server } from "../server.ts";

/** Which way is better for each unit. A share or a count, which can be 0, gives no ratio. */
export const BETTER = {
  "tok/s": "higher",
  s: "lower",
  ms: "lower",
  MiB: "lower",
  "%": "neither",
  tokens: "neither",
} as const;

export interface Figure {
  name: string;
  unit: keyof typeof BETTER;
  value: number;
}

/** What one repetition of a workload has to work with. */
export interface Trial {
  client: Client;
  /** About `count` tokens that no server has seen, in this run or an earlier one. */
  fresh(count: number): string;
  /** About `count` tokens that are new to this server, and the same in each repetition. */
  kept(count: number): string;
  /** Choices that differ between repetitions, and are the same for every contender. */
  random: Random;
  server: Server;
}

/** All that a workload of chat requests needs. */
export type ChatTrial = Pick<Trial, "client" | "random">;

export interface Workload {
  /** The slots that it needs: the most requests that it has open at once, or wants held in the cache. */
  streams: number;
  /** The most tokens that one request holds, if that can be more than a slot of the usual size. */
  tokens?: number;
  /**
   * Set for a workload that is measured once, with no untimed run. `untouched` also runs it before any other workload
   * has warmed the server.
   */
  once?: "untouched" | "in turn";
  /** A shorter run that uses the same kernels, and replaces the untimed run. */
  warmUp?(trial: Trial): Promise<unknown>;
  run(trial: Trial): Promise<Figure[]>;
}

/** The replies to prompts that were sent at once, and the seconds that they took together. */
export interface Round {
  replies: Reply[];
  wall: number;
}

export async function together(client: Client, prompts: string[], tokens: number): Promise<Round> {
  const start = now();
  const replies = await Promise.all(prompts.map((prompt) => client.complete(prompt, tokens)));
  return { replies, wall: now() - start };
}

export function rate(name: string, value: number): Figure {
  return { name, unit: "tok/s", value };
}

export function seconds(name: string, value: number): Figure {
  return { name, unit: "s", value };
}

export function milliseconds(name: string, inSeconds: number): Figure {
  return { name, unit: "ms", value: inSeconds * 1000 };
}

export function waited({ sent, first }: Reply): number {
  return first - sent;
}

export function firstToken(reply: Reply): Figure {
  return milliseconds("first token", waited(reply));
}

export function decodeRate({ tokens, first, last }: Reply): Figure {
  if (tokens < 2 || last === first) throw new Error("the reply came in one piece, so it has no decode rate");
  return rate("decode", (tokens - 1) / (last - first));
}

/** The tokens of the `previous` prompt that were computed again for a prompt that extends it, if the server says. */
export function recomputed(previous: Reply, { prompt }: Reply): number | undefined {
  return previous.prompt && prompt && Math.max(0, previous.prompt.tokens - prompt.cached);
}

/** The pauses between a reply's pieces. */
export function gaps({ arrivals }: Reply): number[] {
  return arrivals.slice(1).map((time, index) => time - (arrivals[index] ?? time));
}
