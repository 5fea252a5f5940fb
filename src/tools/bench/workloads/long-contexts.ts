import { decodeRate, firstToken, type Workload } from "./workload.ts";

const DEPTH = 8192;
const OTHERS = 3;
const REPLY = 128;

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
