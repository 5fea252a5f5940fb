import { decodeRate, firstToken, milliseconds, rate, type Workload, waited } from "./workload.ts";

/** A long prompt as the first thing that a server is asked. */
export const first: Workload = {
  streams: 1,
  once: "untouched",
  async run({ client, fresh, server: { readySeconds } }) {
    // A server could compile its kernels while it starts, so the start-up time is reported too.
    const start = readySeconds === undefined ? [] : [milliseconds("start to ready", readySeconds)];
    return [firstToken(await client.complete(fresh(5400), 8)), ...start];
  },
};

export const single: Workload = {
  streams: 1,
  async run({ client, fresh }) {
    const reply = await client.complete(fresh(32), 256);
    return [decodeRate(reply), firstToken(reply)];
  },
};

const REPLY = 128;
const ADDED = 512;

/** Measures the wait for a reply to a prompt of `length` tokens. */
export function prompt(length: number): Workload {
  return {
    streams: 1,
    tokens: length + REPLY,
    async run({ client, fresh }) {
      const reply = await client.complete(fresh(length), REPLY);
      return [firstToken(reply), rate("effective", reply.tokens / (reply.last - reply.sent))];
    },
  };
}

/** Prompt and decode speed on top of `length` tokens that the server has computed already. */
export function depth(length: number): Workload {
  return {
    streams: 1,
    tokens: length + ADDED + REPLY,
    async run({ client, fresh, kept }) {
      const context = kept(length);
      await client.complete(context, 1);
      const reply = await client.complete(`${context} ${fresh(ADDED)}`, REPLY);
      // The client's figure includes sending and tokenizing the whole context.
      const reported = reply.promptRate === undefined ? [] : [rate("prompt, as reported", reply.promptRate)];
      return [rate("prompt", ADDED / waited(reply)), ...reported, decodeRate(reply)];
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
