import { UserError } from "../../src/common/support/errors.ts";
import { Client, headersFor, type Message, type Reply } from "../../src/tools/bench/client.ts";
import { type StepCosts, stepCost } from "../../src/worker/drafting/costs.ts";
import { DraftPolicy } from "../../src/worker/drafting/policy.ts";
import { replay } from "./replay.ts";

/** Gets real replies, and gives each the time that another device would take for it, in undrafted steps. */
export class ReplayingClient extends Client {
  private readonly policy: DraftPolicy;

  constructor(
    private readonly url: string,
    private readonly steps: StepCosts,
  ) {
    super({ url });
    this.policy = new DraftPolicy({ maxTokens: Infinity, typicalCosts: { steps, drafterShare: 0 } });
  }

  override async chat(messages: Message[], most: number, temperature?: number, more = {}): Promise<Reply> {
    const reply = await super.chat(messages, most, temperature, more);
    const { prompt } = await this.post("/apply-template", { messages });
    const tokenize = async (content: string): Promise<number[]> => (await this.post("/tokenize", { content })).tokens;
    const tokens = await tokenize(reply.text);
    // The benchmark sends a seed unless `more` takes it away.
    const repeats = "seed" in more ? "greedy" : "seeded";
    const time = replay(this.policy, this.steps, { prompt: await tokenize(prompt), reply: tokens, repeats });
    return { ...reply, tokens: tokens.length, first: 0, last: time / stepCost(this.steps, 1) };
  }

  private async post(route: string, body: object) {
    const request = { method: "POST", headers: headersFor({ url: this.url }), body: JSON.stringify(body) };
    const response = await fetch(this.url + route, request);
    if (!response.ok) throw new UserError(`${route} gave ${response.status}: ${await response.text()}`);
    return response.json();
  }
}
