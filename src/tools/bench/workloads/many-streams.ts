import { now, type Reply } from "../client.ts";
import { median, quantile, sum } from "../statistics.ts";
import { type Figure, gaps, milliseconds, rate, seconds, together, type Workload, waited } from "./workload.ts";

function medianFirstToken(replies: Reply[]): Figure {
  return milliseconds("median first token", median(replies.map(waited)));
}

/** Short prompts, all at once. */
export function burst(streams: number): Workload {
  return {
    streams,
    async run({ client, fresh }) {
      const prompts = Array.from({ length: streams }, () => fresh(32));
      const { replies, wall } = await together(client, prompts, 256);
      return [rate("throughput", sum(replies.map(({ tokens }) => tokens)) / wall), medianFirstToken(replies)];
    },
  };
}

/** Requests that come at once and share their first `length` tokens. */
export function sharing(streams: number, length: number): Workload {
  return {
    streams,
    async run({ client, fresh }) {
      const shared = fresh(length);
      const prompts = Array.from({ length: streams }, () => `${shared} ${fresh(32)}`);
      const { replies, wall } = await together(client, prompts, 64);
      return [seconds("wall time", wall), medianFirstToken(replies)];
    },
  };
}

/** Long prompts with nothing in common. The decode rate is taken while every stream is decoding. */
export function unrelated(streams: number): Workload {
  return {
    streams,
    async run({ client, fresh }) {
      const prompts = Array.from({ length: streams }, () => fresh(2000));
      const { replies, wall } = await together(client, prompts, 512);
      const from = Math.max(...replies.map(({ first }) => first));
      const until = Math.min(...replies.map(({ last }) => last));
      if (until <= from) throw new Error(`the ${streams} streams never decoded together: raise the server's -np`);
      const within = ({ arrivals, tokens }: Reply) =>
        (tokens * arrivals.filter((time) => time > from && time <= until).length) / arrivals.length;
      return [rate("decode", sum(replies.map(within)) / (until - from)), seconds("wall time", wall)];
    },
  };
}

/**
 * When the stream has this many characters it is well under way but not over, since its 400 tokens have at least twice
 * as many. Pieces are not counted, because one may hold many tokens.
 */
const UNDER_WAY = 500;

/** A long prompt that arrives while another request is streaming. */
export const stall: Workload = {
  streams: 2,
  async run({ client, fresh }) {
    const [begun, underWay] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    const onPiece = (text: string) => (text.length < UNDER_WAY ? begun : underWay).resolve();
    const stream = client.complete(fresh(32), 400, { onPiece });
    // The long prompt is sent after 0.2 s. It waits longer for a slow stream to begin, and goes sooner if a fast stream
    // is already well under way.
    await Promise.race([Promise.all([Bun.sleep(200), begun.promise]), underWay.promise, stream]);
    const [streamed, long] = await Promise.all([stream, client.complete(fresh(6000), 1)]);
    if (streamed.last < long.sent) throw new Error("the stream was over before the long prompt was sent");
    return [milliseconds("worst gap", Math.max(...gaps(streamed))), milliseconds("long first token", waited(long))];
  },
};

/** Waves of requests of all lengths, which meet batch shapes that a warm-up may have missed. */
export function mixed(requests: number): Workload {
  const streams = Math.min(requests, 16);
  return {
    streams,
    once: "untouched",
    async run({ client, fresh, random }) {
      async function request(): Promise<Reply> {
        const [length, tokens] = [Math.ceil(5000 ** random.fraction()), 4 + random.below(60)];
        await Bun.sleep(random.below(50));
        return client.complete(fresh(length), tokens);
      }
      const start = now();
      const replies: Reply[] = [];
      while (replies.length < requests) {
        const length = Math.min(1 + random.below(streams), requests - replies.length);
        replies.push(...(await Promise.all(Array.from({ length }, request))));
      }
      const pauses = replies.flatMap(gaps);
      return [
        milliseconds("worst gap", quantile(pauses, 1)),
        milliseconds("99th percentile gap", quantile(pauses, 0.99)),
        milliseconds("worst first token", quantile(replies.map(waited), 1)),
        seconds("wall time", now() - start),
      ];
    },
  };
}
