import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";

/** An OpenAI-compatible server. `url` ends before `/v1`. */
export interface Endpoint {
  url: string;
  model?: string;
  apiKey?: string;
}

export interface Message {
  role: "system" | "user" | "assistant";
  /** Text, or OpenAI's content parts. */
  content: string | object[];
}

/** One streamed reply. Times are the client's clock in seconds; the token count is the server's. */
export interface Reply {
  sent: number;
  /** When the first and the last piece of it came. */
  first: number;
  last: number;
  /** When each piece came. A piece can hold several tokens. */
  arrivals: number[];
  tokens: number;
  text: string;
  /** The server's own figure, where it reports one as llama-server does. */
  promptRate?: number;
  prompt?: { tokens: number; cached: number };
}

interface CompletionOptions {
  onPiece?: (text: string) => void;
  /** What to add to the logits of some tokens, each named by its id or its text. */
  logitBias?: Record<string, number>;
}

const Text = Type.Optional(Type.Union([Type.String(), Type.Null()]));
const Choice = Type.Object({
  text: Text,
  delta: Type.Optional(Type.Object({ content: Text, reasoning_content: Text })),
  finish_reason: Text,
});
const Summary = Type.Object({
  usage: Type.Object({ completion_tokens: Type.Number() }),
  timings: Type.Optional(
    Type.Object({ cache_n: Type.Optional(Type.Number()), prompt_n: Type.Number(), prompt_ms: Type.Number() }),
  ),
});
const Tokens = Type.Object({ tokens: Type.Array(Type.Number()) });
const Rendered = Type.Object({ prompt: Type.String() });
const Slots = Type.Array(Type.Object({ is_processing: Type.Boolean() }));

const Models = Type.Object({ data: Type.Array(Type.Object({ id: Type.String() })) });

const SAMPLING = { seed: 1, temperature: 0.8, top_k: 40, top_p: 0.95, min_p: 0.05 };

export function now(): number {
  return performance.now() / 1000;
}

/** Sends streaming requests and notes when each piece of the reply arrives. */
export class Client {
  constructor(
    private readonly endpoint: Endpoint,
    private readonly signal?: AbortSignal,
  ) {}

  /** Continues `prompt` for exactly `tokens` tokens. `onPiece` gets the text so far. */
  complete(prompt: string, tokens: number, { onPiece, logitBias }: CompletionOptions = {}): Promise<Reply> {
    const request = { prompt, max_tokens: tokens, ignore_eos: true, logit_bias: logitBias };
    return this.#stream("/v1/completions", request, onPiece);
  }

  /** The ids of the tokens of `text`, if the server has the route `/tokenize`, which is no part of OpenAI's API. */
  async tokenize(text: string): Promise<number[] | undefined> {
    // llama-server reads `content`, and vLLM reads `prompt`.
    const body = JSON.stringify({ model: this.endpoint.model, content: text, prompt: text });
    const response = await this.#post("/tokenize", body);
    return (await bodyAs(Tokens, response))?.tokens;
  }

  /** The prompt of a chat request, if the server has llama-server's route for that. */
  async render(request: object): Promise<string | undefined> {
    const response = await this.#post("/apply-template", JSON.stringify({ model: this.endpoint.model, ...request }));
    return (await bodyAs(Rendered, response))?.prompt;
  }

  /** Whether any slot is at work. A server that does not say counts as busy. */
  async isBusy(): Promise<boolean> {
    const request = { headers: headersFor(this.endpoint), keepalive: false, signal: this.signal };
    const slots = await bodyAs(Slots, await fetch(`${this.endpoint.url}/slots`, request));
    return slots?.some((slot) => slot.is_processing) ?? true;
  }

  /** Sends a request that is not streamed, and gives the JSON of its reply. */
  async ask(route: string, request: object): Promise<unknown> {
    return (await this.#accepted(route, JSON.stringify({ model: this.endpoint.model, ...request }))).json();
  }

  /** Lets the model answer, in at most `tokens` tokens. */
  chat(messages: Message[], tokens: number, temperature = SAMPLING.temperature, more = {}): Promise<Reply> {
    return this.#stream("/v1/chat/completions", { messages, max_tokens: tokens, temperature, ...more });
  }

  /** The seconds until the whole answer to a request has come. */
  async time(route: string, request: object): Promise<number> {
    const body = JSON.stringify({ model: this.endpoint.model, ...request });
    const sent = now();
    await (await this.#accepted(route, body)).arrayBuffer();
    return now() - sent;
  }

  /** The names of the models that the server lists. */
  async models(): Promise<string[]> {
    const request = { headers: headersFor(this.endpoint), signal: this.signal };
    const response = await fetch(`${this.endpoint.url}/v1/models`, request);
    return (await bodyAs(Models, response))?.data.map(({ id }) => id) ?? [];
  }

  #post(route: string, body: string): Promise<Response> {
    const headers = headersFor(this.endpoint);
    // Bun would give up on five silent minutes, which a long prompt can take. The benchmark has a limit of its own.
    const request = { method: "POST", headers, body, keepalive: false, timeout: false, signal: this.signal };
    return fetch(this.endpoint.url + route, request);
  }

  async #accepted(route: string, body: string): Promise<Response> {
    const response = await this.#post(route, body);
    if (!response.ok) throw new Error(`${route} gave ${response.status}: ${(await response.text()).slice(0, 300)}`);
    return response;
  }

  async #stream(route: string, request: object, onPiece?: (text: string) => void): Promise<Reply> {
    const { model } = this.endpoint;
    const streaming = { stream: true, stream_options: { include_usage: true } };
    const body = JSON.stringify({ model, ...SAMPLING, ...streaming, ...request });
    const sent = now();
    const response = await this.#accepted(route, body);

    const arrivals: number[] = [];
    let text = "";
    let summary: Static<typeof Summary> | undefined;
    await forEachEvent(response, (event, time) => {
      if (event.error) throw new Error(`${route} broke off: ${JSON.stringify(event.error).slice(0, 300)}`);
      const choice = Array.isArray(event.choices) ? event.choices[0] : undefined;
      if (event.usage && Value.Check(Summary, event)) summary = event;
      if (!Value.Check(Choice, choice)) return;
      const piece = choice.text || choice.delta?.content || choice.delta?.reasoning_content || "";
      // An event that only names the role, or only keeps the connection alive, does not count as a piece of the reply.
      if (!piece && !choice.finish_reason) return;
      text += piece;
      arrivals.push(time);
      onPiece?.(text);
    });

    const [first, last] = [arrivals[0], arrivals.at(-1)];
    if (!summary || first === undefined || last === undefined) {
      throw new Error(`${route} ended without ${summary ? "any text" : "a token count in `usage`"}`);
    }
    const { usage, timings } = summary;
    const promptRate = timings && (1000 * timings.prompt_n) / timings.prompt_ms;
    const cached = timings?.cache_n;
    const prompt = timings && cached !== undefined ? { tokens: cached + timings.prompt_n, cached } : undefined;
    return { sent, first, last, arrivals, tokens: usage.completion_tokens, text, promptRate, prompt };
  }
}

export function headersFor({ apiKey }: Endpoint): Record<string, string> {
  return { "content-type": "application/json", ...(apiKey && { authorization: `Bearer ${apiKey}` }) };
}

/** A response's body, if it is JSON that fits `schema`. */
async function bodyAs<T extends TSchema>(schema: T, response: Response): Promise<Static<T> | undefined> {
  const body: unknown = await response.json().catch(() => undefined);
  return Value.Check(schema, body) ? body : undefined;
}

async function forEachEvent(response: Response, take: (event: Record<string, unknown>, time: number) => void) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const bytes of response.body ?? []) {
    const time = now();
    const lines = (rest + decoder.decode(bytes, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (/^data: ?\{/.test(line)) take(JSON.parse(line.slice("data:".length)), time);
  }
}
