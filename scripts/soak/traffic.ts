import { UserError } from "../../src/common/support/errors.ts";
import { Random } from "../../src/common/support/random.ts";
import { randomWords } from "../../src/models/synthetic/words.ts";

interface Exchange {
  path: string;
  body: object;
  status?: number;
  /** The client leaves after the first bytes. */
  leaves?: boolean;
}

/** Long prompts are dear, and are there to keep the cache tiers turning over. */
const LONG_PROMPTS = { oneIn: 100, words: 600 };

/** Sends the run's request of this number, and throws unless it ends as that kind should. */
export async function sendMixed(url: string, index: number, deadline: AbortSignal): Promise<void> {
  const kinds = exchanges(new Random(index));
  const { path, body, status = 200, leaves } = kinds[index % kinds.length] ?? kinds[0];
  const leave = new AbortController();
  const signal = AbortSignal.any([deadline, leave.signal]);
  const response = await fetch(url + path, { method: "POST", body: JSON.stringify(body), signal });
  if (leaves && response.ok) return leave.abort();
  const text = await response.text();
  if (response.status !== status || (response.ok && /"error":\s*\{/.test(text))) {
    throw new UserError(`${path} gave ${response.status}: ${text.slice(-500)}`);
  }
}

function exchanges(random: Random): [Exchange, ...Exchange[]] {
  const text = randomWords(random.below(LONG_PROMPTS.oneIn) ? 1 + random.below(12) : LONG_PROMPTS.words, random);
  const common = { max_tokens: 1 + random.below(6), stream: random.below(2) === 0, seed: random.below(1e9) };
  const chat = { ...common, messages: [{ role: "user", content: text }] };
  // A new schema each time, which no memo may keep for ever.
  const schema = { type: "object", properties: { [`field${random.below(1e9)}`]: { type: "integer" } } };
  const tools = [{ type: "function", function: { name: "look", parameters: schema } }];
  return [
    { path: "/v1/chat/completions", body: chat },
    { path: "/v1/chat/completions", body: { ...chat, n: 2, logprobs: true, top_logprobs: 5, stop: ["a"] } },
    {
      path: "/v1/chat/completions",
      body: { ...chat, response_format: { type: "json_schema", json_schema: { schema } } },
    },
    { path: "/v1/chat/completions", body: random.below(10) > 0 ? chat : { ...chat, tools } },
    { path: "/v1/messages", body: { ...chat, model: "any" } },
    { path: "/v1/responses", body: { input: text, max_output_tokens: common.max_tokens, stream: common.stream } },
    { path: "/v1/completions", body: { ...common, prompt: text, repeat_penalty: 1.1 } },
    { path: "/completion", body: { prompt: text, stream: true }, leaves: true },
    { path: "/completion", body: { ...common, prompt: text, grammar: "root ::= (" }, status: 400 },
    { path: "/tokenize", body: { content: text } },
  ];
}
