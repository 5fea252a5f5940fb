import { Random } from "../../src/common/support/random.ts";
import type { Server } from "../support/engine.ts";

export interface Exchange {
  prompt: number[];
  reply: Reply;
}

export interface Reply {
  tokens: number[];
  completion_probabilities: { top_logprobs: { token: string; logprob: number }[] }[];
}

export function greedy(server: Server, prompt: number[] | string, tokens: number, more = {}): Promise<Reply> {
  return server.json("/completion", {
    prompt,
    n_predict: tokens,
    temperature: 0,
    n_probs: 2,
    return_tokens: true,
    ...more,
  });
}

/** Printable bytes, which are a generated model's tokens. */
export function randomTokens(count: number, random: Random): number[] {
  return Array.from({ length: count }, () => 33 + random.below(94));
}

/**
 * Seeded traffic from four clients at once: new prompts of any length, some with a shared start, further turns, and
 * prompts that repeat themselves so that drafts are proposed. No request holds more than `longest` tokens.
 */
export async function randomTraffic(server: Server, seed: number, longest: number): Promise<Exchange[]> {
  const shared = randomTokens(150, new Random(seed));
  const clients = Array.from({ length: 4 }, async (_, client) => {
    const random = new Random(seed, client);
    const exchanges: Exchange[] = [];
    for (let turn = 0; turn < 6; turn++) {
      const last = exchanges.at(-1);
      const history = last ? [...last.prompt, ...last.reply.tokens] : [];
      const phrase = randomTokens(94, random);
      const prompts = [
        randomTokens(1 + random.below(longest), random),
        [...shared, ...randomTokens(1 + random.below(100), random)],
        [...history, ...randomTokens(1 + random.below(60), random)],
        [...phrase, ...phrase, ...phrase.slice(0, 9)],
      ];
      const prompt = prompts[(client + turn) % prompts.length].slice(0, longest - 24);
      // A bias towards two tokens makes the reply repeat itself too.
      const bias = (client + turn) % 4 === 3 ? { logit_bias: { 65: 100, 66: 100 } } : undefined;
      const reply = await greedy(server, prompt, bias ? 24 : 1 + random.below(12), bias);
      if (!bias) exchanges.push({ prompt, reply });
    }
    return exchanges;
  });
  return (await Promise.all(clients)).flat();
}
