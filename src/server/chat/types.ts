import type { Generation, Progress, Prompt, Route, Sampled, Sampling } from "../../common/inference/generation.ts";
import type { AudioFormat } from "../../common/support/audio-format.ts";
import type { JsonObject } from "../../common/support/json.ts";
import type { AdapterChoice, AdapterScales } from "./adapter-scales.ts";

export type ContentPart =
  | { kind: "text"; text: string }
  | { kind: "image"; bytes: Uint8Array }
  | { kind: "audio"; format: AudioFormat; bytes: Uint8Array }
  | Convertible
  | Unusable;

/** A file that has to be converted to text or to another image format. `field` is its place in the request. */
export interface Convertible {
  kind: "convertible";
  format: "pdf" | "webp" | "jpeg" | "png";
  bytes: Uint8Array;
  field: string;
}

/**
 * An attachment that the model cannot be given. `problem` continues a sentence that starts with the field's name, and
 * has the form `is …: what to do`.
 */
export interface Unusable {
  kind: "unusable";
  field: string;
  problem: string;
}

export interface ToolCall {
  id: string;
  name: string;
  /** JSON text as the client or the model wrote it, which may be cut off. */
  arguments: string;
}

export type Message =
  | { role: "system" | "developer" | "user"; content: ContentPart[] }
  | { role: "assistant"; content: ContentPart[]; reasoning?: string; toolCalls?: ToolCall[] }
  | { role: "tool"; content: ContentPart[]; toolCallId?: string; name?: string };

export type { JsonObject };

export interface Tool {
  name: string;
  description?: string;
  /** A JSON schema. */
  parameters: JsonObject;
}

/** What the reply's text must look like. */
export type OutputFormat = { kind: "json"; schema?: JsonObject } | { kind: "grammar"; gbnf: string };

export interface Conversation {
  kind: "chat";
  messages: Message[];
  tools?: Tool[];
  /**
   * These can be called like `tools`, but the prompt does not list them. A message describes each when it is loaded.
   */
  deferredTools?: Tool[];
  /** The names of the only tools that the reply may call. The prompt still lists them all. */
  allowedTools?: string[];
  /** For some tools, by name, a Lark grammar that their argument `input` must match. */
  inputGrammars?: [tool: string, lark: string][];
  toolChoice?: "auto" | "none" | "required" | { name: string };
  parallelToolCalls?: boolean;
  /** `effort: "none"` turns thinking off. `budget` counts tokens. `asked` says that the client has turned it on. */
  reasoning?: { effort?: string; budget?: number; asked?: boolean };
  templateArguments?: JsonObject;
  /** False leaves out the opening of the assistant's turn. */
  addGenerationPrompt?: boolean;
  /** The tokens of earlier turns, which go before those of the messages. */
  history?: number[];
  /**
   * The index that each message and tool has in the client's request, where a dialect has split or left out some. It is
   * -1 for a system prompt that the request has in a field of its own.
   */
  origins?: { messages: number[]; tools?: (number | undefined)[] };
}

/** A message or a tool, by its index in the client's request. */
export interface Place {
  message?: number;
  tool?: number;
}

/** Stands for an image or a recording in the text of a prompt. */
export const MEDIA_MARKER = "<__media__>";

/** A prompt that passes through no template. */
export interface PlainPrompt {
  kind: "plain";
  /** Text and token ids in any order. The model's start token is added when the first is text. */
  pieces: (string | number)[];
  /** A file for each `MEDIA_MARKER` in the text. */
  media?: Uint8Array[];
}

/** The gap between two pieces of a file, for a model with fill-in-the-middle tokens. */
export interface Infill {
  kind: "infill";
  prefix: string;
  suffix: string;
  /** The beginning of the middle. */
  middle?: string;
  files?: { name?: string; text: string }[];
}

export type Input = Conversation | PlainPrompt | Infill;

/** Where a stop string counts: in all that the model writes, or only in the answer, outside reasoning and calls. */
export type StopScope = "all" | "answer";

/** Limits that end a completion of code at the start of a line. */
export interface LineLimits {
  /** The reply ends before a line that is indented by less than this. */
  indent?: number;
  /** The reply ends at the first line break after this time, which is counted from its first token. */
  milliseconds?: number;
}

/** Which tokens are dropped to make room when a reply fills the context. */
export interface ContextShift {
  /** How many tokens stay at the start; -1 is the whole prompt. */
  keep: number;
  /** How many tokens are dropped after those; 0 means half of the rest. */
  discard: number;
}

/** The one request that every dialect translates to. It asks for one reply. */
export interface ReplyRequest
  extends Pick<
    Generation,
    "cacheSalt" | "priority" | "owner" | "arrivedAt" | "logprobsAfterSampling" | "reportsProgress"
  > {
  input: Input;
  format?: OutputFormat;
  /** Overrides the server's defaults. */
  sampling: Partial<Sampling>;
  /** A bias for each token of each text. */
  textBias?: [text: string, bias: number][];
  maxTokens?: number;
  /** Text that the client expects the reply to repeat in large part. Drafts are taken from it. */
  prediction?: string;
  lineLimits?: LineLimits;
  /** Overrides the server's context shift. It is ignored if the server has that turned off. */
  shift?: Partial<ContextShift>;
  stop?: string[];
  stopScope?: StopScope;
  /** Asks for log-probabilities, with this many alternatives a token. */
  logprobs?: number;
  /** Asks for the log-probabilities of the prompt's tokens too. */
  scoresPrompt?: boolean;
  /** Asks for the cost so far with each step's tokens. */
  reportsUsage?: boolean;
  cachePrompt?: boolean;
  adapters?: AdapterChoice;
}

export type Finish = { reason: "end" | "length" | "tool_calls" } | { reason: "stop_string"; stop: string };

export interface Usage extends Progress {
  /** The whole prompt, cached tokens included. */
  promptTokens: number;
  generatedTokens: number;
  reasoningTokens: number;
  /** What the token at `partedAt` belongs to. */
  partedIn?: Place;
}

/**
 * The one event stream that every dialect translates from. Text is whole characters. A step's `tokens` come before
 * the text that they complete, a `tool_call` before its `tool_arguments`, and `finish` once, last.
 */
export type ReplyEvent =
  | { type: "progress"; processedTokens: number; usage: Usage }
  | { type: "tokens"; tokens: Sampled[]; usage?: Usage }
  | { type: "reasoning"; text: string }
  | { type: "content"; text: string }
  | { type: "tool_call"; index: number; id: string; name: string }
  | { type: "tool_arguments"; index: number; text: string }
  | { type: "finish"; finish: Finish; usage: Usage };

/** An accepted request. Leaving the loop cancels it; a failure is thrown as a `RequestError`. */
export interface Reply extends AsyncIterable<ReplyEvent> {
  readonly prompt: Prompt;
  readonly route: Route;
  /** Under `scoresPrompt`, one for each token of the prompt but the first. */
  readonly promptLogprobs?: Sampled[];
  /** The settings in effect: the request's, with the server's defaults for the rest. */
  readonly settings?: Pick<Generation, "sampling" | "maxTokens">;
  /** Constraints of the request's tools and grammar that the reply is not held to, and attachments that were left out. */
  readonly warnings?: string[];
}

/** What every dialect needs of a model. Failures are `RequestError`s whose `field` uses the names of OpenAI's chat request. */
export interface Replier {
  /** The defaults that a request's `sampling` overrides. */
  readonly sampling: Partial<Sampling>;
  /** A reply for each of `samplings`, which take the place of the request's own. Resolves once they are queued. */
  replies(request: ReplyRequest, samplings: Partial<Sampling>[], signal: AbortSignal): Promise<Reply[]>;
  countTokens(input: Input): Promise<number>;
  /** Holds places in the model's queue until disposed of, and throws if it is full. An outside server has its own queue. */
  reserve?(places: number): Disposable;
}

/** A model that runs in a worker of ours, and whose template we therefore render. */
export interface Chat extends Replier {
  /** The Jinja source in use. */
  readonly template: string;
  readonly sampling: Sampling;
  readonly adapters: AdapterScales;
  /** Resolves once the request is queued. */
  reply(request: ReplyRequest, signal: AbortSignal): Promise<Reply>;
  render(conversation: Conversation): Promise<string>;
  stop(): Promise<void>;
}

/** The server's settings for replies. Most are defaults that a request can override. */
export interface ChatSettings {
  sampling: Sampling;
  /** The limit of a request that sets none. */
  maxTokens?: number;
  /** Jinja source that replaces the model's own. */
  template?: string;
  templateArguments: JsonObject;
  /** `none` leaves reasoning in the content. */
  reasoningFormat: "auto" | "none";
  /** Tokens of reasoning to allow; 0 turns thinking off. */
  reasoningBudget?: number;
  /** The scope for a request that sets none. The default is `answer`. */
  stopScope?: StopScope;
  stop?: string[];
  format?: OutputFormat;
  /** The system prompt of a conversation that has no system message. */
  system?: string;
  /** Without it, a reply ends where the context does. */
  shift?: ContextShift;
  /** Whether to compute the start of a conversation's next request while idle. The default is true. */
  computeAhead?: boolean;
  /** Whether to cache the prompt of a request that does not say. The default is true. */
  cachePrompt?: boolean;
}
