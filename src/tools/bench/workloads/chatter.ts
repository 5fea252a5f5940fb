import PQueue from "p-queue";
import { sum } from "../statistics.ts";
import { milliseconds, recomputed, type Workload, waited } from "./workload.ts";

const TURNS = 4;
const SHORT = { count: 200, atOnce: 4, prompt: 24, reply: 4 };
const ADDED = 64;

/** The reply is not sent back, since its text may tokenize differently, which would count as a loss of the cache. */
const REPLY = 1;

/** One conversation of `length` tokens, with many short requests between its turns. */
export function chatter(length: number): Workload {
  return {
    streams: SHORT.atOnce,
    tokens: length + (TURNS + 1) * (ADDED + REPLY),
    async run({ client, fresh }) {
      const queue = new PQueue({ concurrency: SHORT.atOnce });
      const short = () => client.complete(fresh(SHORT.prompt), SHORT.reply);
      let prompt = fresh(length);
      let previous = await client.complete(prompt, REPLY);
      const turns: { lost: number; wait: number }[] = [];
      while (turns.length < TURNS) {
        await queue.addAll(Array.from({ length: SHORT.count / TURNS }, () => short));
        prompt = `${prompt} ${fresh(ADDED)}`;
        const reply = await client.complete(prompt, REPLY);
        const lost = recomputed(previous, reply);
        if (lost === undefined) throw new Error("the server does not say how much of a prompt was cached");
        turns.push({ lost, wait: waited(reply) });
        previous = reply;
      }
      return [
        { name: "recomputed", unit: "tokens", value: sum(turns.map(({ lost }) => lost)) },
        milliseconds("worst first token", Math.max(...turns.map(({ wait }) => wait))),
      ];
    },
  };
}
