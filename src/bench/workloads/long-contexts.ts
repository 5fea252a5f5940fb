import { now } from "../client.ts";
import { sum } from "../statistics.ts";
import { decodeRate, firstToken, seconds, type Trial, type Workload } from "./workload.ts";

const TURNS = 4;
const ADDED = 600;
const REPLY = 128;

/** The seconds of each turn. All agents begin a turn together, so that turns can be timed apart. */
async function takeTurns({ client, fresh }: Trial, agents: number, length: number, turns: number): Promise<number[]> {
  async function takeTurn(history: string): Promise<string> {
    const prompt = `${history} ${fresh(ADDED)}`;
    return prompt + (await client.complete(prompt, REPLY)).text;
  }
  let histories = Array.from({ length: agents }, () => fresh(length));
  const times: number[] = [];
  while (times.length < turns) {
    const start = now();
    histories = await Promise.all(histories.map(takeTurn));
    times.push(now() - start);
  }
  return times;
}

/** Agents that work at once, each on `length` tokens of its own. */
export function team(agents: number, length = 12_000): Workload {
  return {
    streams: agents,
    // A reply that is sent back as text can come to more tokens than it had.
    tokens: length + TURNS * (ADDED + 2 * REPLY),
    warmUp: (trial) => takeTurns(trial, agents, Math.min(length, 2048), 2),
    async run(trial) {
      const times = await takeTurns(trial, agents, length, TURNS);
      return [seconds("wall time", sum(times)), seconds("later turns", sum(times.slice(1)))];
    },
  };
}

const DEPTH = 8192;
const OTHERS = 3;

/** One stream on a long prompt, after other long conversations were left in the cache. */
export const after: Workload = {
  streams: OTHERS + 1,
  tokens: DEPTH + REPLY,
  async run({ client, fresh, kept }) {
    const words = kept(OTHERS * DEPTH).split(" ");
    while (words.length > 0) await client.complete(words.splice(0, DEPTH).join(" "), 1);
    const reply = await client.complete(fresh(DEPTH), REPLY);
    return [decodeRate(reply), firstToken(reply)];
  },
};
