import { DEFAULT_SAMPLING, type Route } from "../../../src/common/inference/generation.ts";
import type { Health, Inference, LoadedFacts } from "../../../src/common/inference/inference.ts";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { Vocabulary } from "../../../src/common/inference/vocabulary.ts";
import { RequestError } from "../../../src/common/support/errors.ts";
import { listen } from "../../../src/server/api/server.ts";
import type { ApiSettings } from "../../../src/server/api/settings.ts";
import { AdapterScales } from "../../../src/server/chat/adapter-scales.ts";
import type { Chat, Finish, ReplyEvent, ReplyRequest, Usage } from "../../../src/server/chat/types.ts";
import { nativeModel } from "../../../src/server/serving/native-model.ts";
import type { Lease, ModelListing, Service } from "../../../src/server/serving/service.ts";

export const END = 256;

/** A token for each byte, then an end token. */
const VOCABULARY = new Vocabulary({
  bytes: Buffer.concat([Uint8Array.from({ length: 256 }, (_, byte) => byte), Buffer.from("</s>")]),
  offsets: Uint32Array.from({ length: 258 }, (_, token) => (token === 257 ? 260 : token)),
  flags: Uint8Array.from({ length: 257 }, (_, token) => (token === END ? 3 : 0)),
  special: { eos: END },
  adds: { bos: false, eos: false, sep: false },
});

export const USAGE: Usage = {
  promptTokens: 10,
  cachedTokens: 4,
  generatedTokens: 5,
  reasoningTokens: 2,
  promptMs: 3,
  generationMs: 8,
  draftedTokens: 4,
  acceptedDraftTokens: 3,
};

export function finish(how: Finish = { reason: "end" }, usage = USAGE): ReplyEvent {
  return { type: "finish", finish: how, usage };
}

/** The events of some content, a character at a time. */
export function say(text: string): ReplyEvent[] {
  return [...text].flatMap((character): ReplyEvent[] => {
    const tokens = [...Buffer.from(character)].map((token) => ({
      token,
      logprob: -0.5,
      alternatives: [
        { token, logprob: -0.5 },
        { token: 63, logprob: -Infinity },
      ],
    }));
    return [
      { type: "tokens", tokens },
      { type: "content", text: character },
    ];
  });
}

/** The events of a tool call whose arguments come in two pieces. */
export function call(index: number, name: string, text: string): ReplyEvent[] {
  return [
    { type: "tool_call", index, id: `call_${index}`, name },
    { type: "tool_arguments", index, text: text.slice(0, 4) },
    { type: "tool_arguments", index, text: text.slice(4) },
  ];
}

/** A script for a prompt that does not fit. */
export function overflow(): never {
  throw new RequestError("overflow", "the prompt exceeds the available context size", "messages");
}

export function aborted(signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => (signal.aborted ? resolve(undefined) : signal.addEventListener("abort", resolve)));
}

type Script = (request: ReplyRequest, signal: AbortSignal) => Iterable<ReplyEvent> | AsyncIterable<ReplyEvent>;

/** A test double of the service, which plays a script and records what it was asked. */
export class ServiceDouble implements Service {
  readonly metrics = new Metrics();
  readonly requests: ReplyRequest[] = [];
  readonly signals: AbortSignal[] = [];
  readonly acquired: (string | undefined)[] = [];
  readonly leases = new Set<Lease>();
  /** What was done to the state that all keys share. */
  readonly changes: string[] = [];
  readonly embedded: number[][] = [];
  readonly listing: ModelListing = {
    name: "org/tiny",
    aliases: ["tiny"],
    path: "/models/tiny.gguf",
    state: "loaded",
    hasInternals: true,
  };
  readonly facts: LoadedFacts = {
    device: "CPU",
    contextSize: 4096,
    trainedContextSize: 8192,
    parallel: 2,
    generates: true,
    embeddingSize: 4,
    seesImages: true,
    templates: {},
  };
  state: Health = { status: "ok" };
  route: Route = { device: "CPU", reason: "the only device" };
  warnings: string[] = [];
  slotTokens = 7;
  loading: Promise<unknown> = Promise.resolve();
  script: Script = () => [...say("Hi é"), { type: "tokens", tokens: [{ token: END, logprob: 0 }] }, finish()];

  private readonly inference: Inference = {
    facts: this.facts,
    vocabulary: VOCABULARY,
    health: () => this.state,
    tokenize: async (parts, addSpecial) => {
      const tokens = parts.flatMap((part) => (part.kind === "text" ? [...Buffer.from(part.text)] : []));
      return { tokens: addSpecial ? [...tokens, END] : tokens, images: [] };
    },
    reserve: () => ({ [Symbol.dispose]() {} }),
    generate: () => Promise.reject(new Error("the API generates through chat")),
    embed: async (inputs) => {
      this.embedded.push(...inputs);
      return inputs.map((tokens) => Float32Array.of(tokens.length, 4, 0, 12));
    },
    slots: async () => [0, 1].map((id) => ({ id, processing: id === 1, tokens: id * this.slotTokens })),
    eraseCache: async (scope) => {
      this.changes.push(`erase ${scope}`);
      return 42;
    },
    stop: async () => {},
  };

  readonly chat = {
    template: "{{ messages }}",
    sampling: DEFAULT_SAMPLING,
    reply: async (request, signal) => {
      this.requests.push(request);
      this.signals.push(signal);
      const events = this.script(request, signal);
      return {
        prompt: { tokens: Array(USAGE.promptTokens).fill(65), images: [] },
        route: this.route,
        warnings: this.warnings,
        async *[Symbol.asyncIterator]() {
          yield* events;
        },
      };
    },
    replies: (request, samplings, signal) =>
      Promise.all(samplings.map((sampling) => this.chat.reply({ ...request, sampling, arrivedAt: undefined }, signal))),
    adapters: new AdapterScales(this.facts),
    render: async ({ messages }) => messages.map(({ role }) => `<${role}>`).join(""),
    countTokens: async (input) => JSON.stringify(input).length,
    stop: async () => {},
  } satisfies Chat;

  health = () => this.state;
  list = () => [this.listing];
  lookUp = () => this.listing;
  summary = async () => {
    const { contextSize, seesImages: sees } = this.facts;
    return {
      format: "gguf",
      architecture: "llama",
      task: "generate",
      bytes: 2 ** 20,
      modifiedAt: 0,
      contextSize,
      sees,
    } as const;
  };
  download?: Service["download"];
  stop = async () => {};

  async acquire(name: string | undefined, _signal?: AbortSignal, keepSeconds?: number): Promise<Lease> {
    if (keepSeconds !== undefined) this.changes.push(`keep for ${keepSeconds}`);
    this.acquired.push(name);
    await this.loading;
    this.listing.state = "loaded";
    const model = nativeModel(this.listing.path, { inference: this.inference, chat: this.chat });
    const lease: Lease = { name: this.listing.name, model, release: () => void this.leases.delete(lease) };
    this.leases.add(lease);
    return lease;
  }

  async unload(): Promise<void> {
    this.changes.push("unload");
    this.listing.state = "unloaded";
  }
}

export const SETTINGS: ApiSettings = {
  host: "127.0.0.1",
  port: 0,
  apiKeys: [],
  allowedHosts: [],
  allowedOrigins: [],
  embeddingTokenIds: "refuse",
  page: true,
};

/** The real HTTP server over the double. */
export async function startApi(settings: Partial<ApiSettings> = {}, service = new ServiceDouble()) {
  const { url, port, stop, setKeys } = await listen(service, { ...SETTINGS, ...settings });
  const post = (path: string, body: unknown, init?: RequestInit) =>
    fetch(url + path, { method: "POST", body: JSON.stringify(body), ...init });
  return {
    service,
    url,
    port,
    stop,
    post,
    setKeys,
    /** A request with an API key. One with a body is a POST, unless it says otherwise. */
    as: (
      key: string,
      path: string,
      { body, method = body ? "POST" : "GET" }: { body?: object; method?: string } = {},
    ) => fetch(url + path, { method, headers: { "x-api-key": key }, body: JSON.stringify(body), redirect: "manual" }),
    get: async (path: string) => (await fetch(url + path)).json(),
    json: async (path: string, body: unknown) => (await post(path, body)).json(),
    /** The JSON of each event of a streamed reply. */
    events: async (path: string, body: object) => eventsOf(await (await post(path, { ...body, stream: true })).text()),
    /** What a body is translated to. */
    async translate(path: string, body: unknown) {
      const response = await post(path, body);
      if (!response.ok) throw new Error(await response.text());
      await response.text();
      return service.requests.at(-1);
    },
    /** The error of a request that must be refused with this status. */
    async refusal(path: string, body: unknown, status = 400) {
      const response = await post(path, body);
      const text = await response.text();
      if (response.status !== status) throw new Error(`${path} gave ${response.status}: ${text}`);
      return JSON.parse(text).error;
    },
    [Symbol.asyncDispose]: stop,
  };
}

export function eventsOf(stream: string) {
  return stream.split("\n").flatMap((line) => (line.startsWith("data: {") ? [JSON.parse(line.slice(6))] : []));
}

export const HELLO = { messages: [{ role: "user" as const, content: "Hello" }] };
