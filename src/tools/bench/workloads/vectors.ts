import { milliseconds, type Workload } from "./workload.ts";

/** llama-server computes one text a slot, so it gets as many slots as this. */
const MOST_SLOTS = 16;

/** One request to embed `count` texts of `length` tokens each. */
export function embed(count: number, length = 32): Workload {
  return {
    streams: Math.min(count, MOST_SLOTS),
    async run({ client, fresh }) {
      const input = Array.from({ length: count }, () => fresh(length));
      return [milliseconds("request", await client.time("/v1/embeddings", { input }))];
    },
  };
}

/** One request to rank `count` documents of `length` tokens each. */
export function rerank(count: number, length = 32): Workload {
  return {
    streams: Math.min(count, MOST_SLOTS),
    async run({ client, fresh }) {
      const documents = Array.from({ length: count }, () => fresh(length));
      return [milliseconds("request", await client.time("/v1/rerank", { query: fresh(12), documents }))];
    },
  };
}
