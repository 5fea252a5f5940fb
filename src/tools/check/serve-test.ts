import { Type } from "@sinclair/typebox";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { messageOf } from "../../common/support/errors.ts";
import { Client } from "../bench/client.ts";
import { passage } from "./passage.ts";
import { requireAgreement, Served } from "./served.ts";

export interface StepResult {
  name: string;
  passed: boolean;
  why?: string;
}

const MESSAGES = [{ role: "user" as const, content: "Name three rivers." }];
const PARALLEL = 4;

/** What a client does with a server. Each step throws if the server falls short. `device` is its ggml name. */
const STEPS: Record<string, (server: Served, device: string) => Promise<unknown>> = {
  models: (server) => server.json(Type.Object({ data: Type.Array(Type.Object({}), { minItems: 1 }) }), "/v1/models"),

  async chat(server, device) {
    const response = await server.fetch("/v1/chat/completions", { messages: MESSAGES, max_tokens: 8 });
    const route = response.headers.get("x-engine-route");
    if (!route?.includes(`device="${device}"`)) throw new Error(`the reply did not come from ${device}: ${route}`);
  },

  stream: (server) => new Client({ url: server.url }).complete(passage(20, "stream"), 8),

  async "cached turn"(server) {
    const opening = await server.tokenize(passage(60, "turn"));
    const { tokens } = await server.complete(opening, 4, { cached: true });
    const prompt = [...opening, ...tokens, ...opening.slice(-8)];
    const cached = await server.complete(prompt, 8, { cached: true });
    if (cached.tokens_cached === 0) throw new Error("the second turn reused nothing of the first");
    const fresh = await server.complete(prompt, 8);
    requireAgreement(cached.completion_probabilities, fresh.completion_probabilities, "a cached and a fresh turn");
  },

  async parallel(server) {
    const prompts = Array.from({ length: PARALLEL }, (_, index) => passage(15 * (index + 1), `parallel ${index}`));
    const together = await Promise.all(prompts.map((prompt) => server.complete(prompt, 12)));
    for (const [index, prompt] of prompts.entries()) {
      const alone = (await server.complete(prompt, 12)).completion_probabilities;
      requireAgreement(together[index]?.completion_probabilities ?? [], alone, "a request alone and among others");
    }
  },

  async "no restart"(server) {
    const restarts = await server.metric("engine_worker_restarts_total");
    if (restarts !== 0) throw new Error(`the worker was replaced ${restarts} times`);
  },
};

/** Serves a model end to end, up to the first step that fails. */
export async function serveTest(
  settings: ModelSettings,
  device: string,
  env?: Record<string, string>,
): Promise<StepResult[]> {
  const results: StepResult[] = [];
  let name = "start";
  try {
    await using server = await Served.model(settings, ["--parallel", `${PARALLEL}`], env);
    results.push({ name, passed: true });
    for (const [step, run] of Object.entries(STEPS)) {
      name = step;
      await run(server, device);
      results.push({ name, passed: true });
    }
  } catch (error) {
    results.push({ name, passed: false, why: messageOf(error) });
  }
  return results;
}
