import { expect } from "bun:test";
import type { Server } from "../../support/engine.ts";
import { expectAgreement, stepsOf } from "../../support/greedy.ts";
import { tokensOf } from "../../support/requests.ts";

export const PROMPT_TOKENS = 1100;

/** What `resume` restores on a model without checkpoints. It does not send the reply back. */
export const TO_TAIL = PROMPT_TOKENS - 1;

const GREEDY = { n_predict: 8, temperature: 0, n_probs: 2 };

export function begin(server: Server, name: string) {
  return server.json("/completion", { prompt: tokensOf(name, PROMPT_TOKENS), ...GREEDY });
}

/** Continues a conversation, checks the reply against an uncached one, and returns how many tokens were restored. */
export async function resume(server: Server, name: string, tolerance?: number): Promise<number> {
  const request = { prompt: [...tokensOf(name, PROMPT_TOKENS), ...tokensOf("next turn", 20)], ...GREEDY };
  const before = await server.metric("engine_restored_tokens_total");
  const reply = await server.json("/completion", request);
  const restored = (await server.metric("engine_restored_tokens_total")) - before;
  const uncached = await server.json("/completion", { ...request, cache_prompt: false });
  expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(uncached.completion_probabilities), tolerance);
  expect([reply.timings.cache_n, uncached.timings.cache_n]).toEqual([restored, 0]);
  expect(await server.metric("engine_worker_restarts_total")).toBe(0);
  return restored;
}
