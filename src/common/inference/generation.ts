import type { SamplerName } from "./sampler-names.ts";

/** A piece of a prompt before tokenizing. With `special`, the spelling of a control token becomes that token. */
export type PromptPart = { kind: "text"; text: string; special: boolean } | { kind: "image"; bytes: Uint8Array };

/** Whether a request uses the caches, and with which others it shares them. */
export type Caching = Pick<Generation, "cachePrompt" | "cacheSalt">;

/** With `cachePrompt`, the tokens of a conversation's turns are reused and kept, by the rules for its prompt. */
export interface Tokenizing extends Partial<Caching> {
  /** How many tokens will come before these. Some models lay an image out by its position. */
  start?: number;
}

/** One entry of `tokens` for each KV cell. An image's cells hold negative numbers derived from its content. */
export interface Prompt {
  tokens: number[];
  images: ImageSpan[];
}

/** The run of cells that one image, or one tile of it, occupies. */
export interface ImageSpan {
  start: number;
  cells: number;
  /** Under M-RoPE an image advances the position by less than its cells. */
  positions: number;
  /** A non-causal image must be computed in one micro-batch. */
  whole: boolean;
  /** The image file, which the span's tiles share, and which of its tiles this is. */
  bytes: Uint8Array;
  tile: number;
}

/** llama-server's sampler chain: the bias, and then the samplers of `order`. */
export interface Sampling {
  /** 0 is greedy. */
  temperature: number;
  /** 0 keeps the whole vocabulary. */
  topK: number;
  topP: number;
  minP: number;
  typicalP: number;
  repeatPenalty: number;
  presencePenalty: number;
  frequencyPenalty: number;
  /** How many of the latest tokens, the prompt's included, the penalties see; -1 is all. */
  repeatLastN: number;
  /** An unsigned 32-bit number. Without one, each request draws its own. */
  seed?: number;
  /** `-Infinity` bans a token. */
  logitBias: [token: number, bias: number][];
  ignoreEos: boolean;
  /** A sampler that is not here is off, whatever its settings. */
  order: SamplerName[];
  /** The fewest tokens that a filter may leave. */
  minKeep: number;
  topNSigma: number;
  xtcProbability: number;
  xtcThreshold: number;
  dynatempRange: number;
  dynatempExponent: number;
  dryMultiplier: number;
  dryBase: number;
  dryAllowedLength: number;
  /** -1 is all. */
  dryLastN: number;
  dryBreakers: string[];
  /** Version 1 or 2 takes the place of all of `order` but the temperature. */
  mirostat: number;
  mirostatTau: number;
  mirostatEta: number;
}

/** llama-server's defaults. */
export const DEFAULT_SAMPLING: Sampling = {
  temperature: 0.8,
  topK: 40,
  topP: 0.95,
  minP: 0.05,
  typicalP: 1,
  repeatPenalty: 1,
  presencePenalty: 0,
  frequencyPenalty: 0,
  repeatLastN: 64,
  logitBias: [],
  ignoreEos: false,
  order: ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
  minKeep: 0,
  topNSigma: -1,
  xtcProbability: 0,
  xtcThreshold: 0.1,
  dynatempRange: 0,
  dynatempExponent: 1,
  dryMultiplier: 0,
  dryBase: 1.75,
  dryAllowedLength: 2,
  dryLastN: 64,
  dryBreakers: ["\n", ":", '"', "*"],
  mirostat: 0,
  mirostatTau: 5,
  mirostatEta: 0.1,
};

/** What a reply must match: `gbnf` or `guidance.lark`, whichever are given, and each of `guidance.inputs`. */
export interface Grammar {
  /** It has the rule `root`. */
  gbnf?: string;
  /** The grammars that llguidance follows, and the path of its library. */
  guidance?: { library: string; lark?: string; inputs: ToolInput[] };
  /** A lazy grammar starts at the first of these regular expressions or tokens, and sleeps during reasoning. */
  triggers?: { patterns: string[]; tokens: number[] };
  /** Tokens that the template already put in the prompt, and that a grammar without triggers must pass first. */
  prefill?: number[];
}

/** A string in a tool's calls that must match a Lark grammar, and how to find it in a reply. */
export interface ToolInput {
  lark: string;
  /** A regular expression for the text before the string, and the character that it always ends in. */
  opening: string;
  lastOfOpening: string;
  closing: string;
  /** Whether the string is written with JSON's escapes. */
  escaped: boolean;
}

/** How the sampler recognises a reasoning block, and how it closes one that is over budget. */
export interface Reasoning {
  starts: number[][];
  ends: number[][];
  /** The generation prompt's tokens, which may already have opened the block. */
  prefill: number[];
  budget?: { tokens: number; closing: number[] };
}

/** Where later prompts are likely to part from a conversation's prompt, as lengths of it. */
export interface Landmarks {
  /** The start that other conversations may share some of, such as instructions, tools and a project's notes. */
  shared: number;
  /** The places in the first turn at which a new conversation most likely differs, such as the end of the tools. */
  beginnings: number[];
  /** The end of the user's last turn. Many templates render all after it anew once the user speaks again. */
  question?: number;
}

/** What every dialect's request comes down to. */
export interface Generation {
  prompt: Prompt;
  sampling: Sampling;
  grammar?: Grammar;
  reasoning?: Reasoning;
  /** Clamped to the room left in the context. May be `Infinity`. */
  maxTokens: number;
  /** Asks for log-probabilities, with this many alternatives a token (0 for none). */
  logprobs?: number;
  /** Whether those log-probabilities are taken after the samplers, in place of the model's own. */
  logprobsAfterSampling?: boolean;
  /** Tokens that the reply must consist of, so that the client gets their log-probabilities. */
  forced?: number[];
  /** The client's guess at the reply, from which drafts are taken. */
  prediction?: number[];
  /** Whether the seed is the client's own. */
  seeded?: boolean;
  /** The reply so far, where a shift of the context has made it part of the prompt or dropped it. */
  earlier?: number[];
  /** Whether the run also yields, with no tokens, for each step of its prompt. */
  reportsProgress?: boolean;
  /** False computes the whole prompt even where it is cached, and caches none of it. */
  cachePrompt: boolean;
  /** Only generations with the same one share cached state. */
  cacheSalt?: string;
  /** A request with a lower number goes first. The default is 0. */
  priority?: number;
  /** Stands for the API key that sent it. Keys take turns among the requests of one priority. */
  owner?: string;
  /** A scale for each LoRA adapter, if they differ from those that it was loaded with. */
  adapterScales?: number[];
  /** When its request reached the server, by the front's `performance.now()`. */
  arrivedAt?: number;
  /** For routing: the conversation's first user message, or a plain prompt's text. */
  opening?: string;
  landmarks?: Landmarks;
  /** Set if no client has asked for the prompt yet. `replaces` is the id of the run whose tokens it renders anew. */
  ahead?: { replaces?: number };
}

/** A prompt that a client is likely to send, to be computed while the model has nothing else to do. */
export interface AheadWork extends Pick<Generation, "opening"> {
  /** How long the model must have been idle before the work starts. */
  pauseMs(): number;
  /** It is called once, when the work first starts, and gives nothing if there is nothing to compute. */
  plan(): Promise<Generation | undefined>;
}

/** One generated token. Log-probabilities are the model's own, before any sampler. */
export interface Sampled {
  token: number;
  logprob?: number;
  alternatives?: { token: number; logprob: number }[];
}

/** The cost of a generation so far. */
export interface Progress {
  cachedTokens: number;
  /** How many tokens the prompt had in common with the nearest cached one, if the two then differed. */
  partedAt?: number;
  /** How much of the prompt is done, cached tokens included. Only under `reportsProgress`. */
  processedTokens?: number;
  promptMs: number;
  generationMs: number;
  draftedTokens: number;
  acceptedDraftTokens: number;
  /** These count the tokens of the client's `prediction` that the model verified. */
  acceptedPredictionTokens?: number;
  rejectedPredictionTokens?: number;
  /** How often the reasoning was closed because it repeated itself. */
  closedLoops?: number;
}

/** Where a request runs, and why. */
export interface Route {
  device: string;
  reason: string;
  requestClass?: string;
}

/**
 * An accepted generation. It yields each step's tokens and ends after an end-of-generation token, which it yields
 * too, or at the token limit. Leaving the loop cancels it. A failure is thrown as a `RequestError`.
 */
export interface Run extends AsyncIterable<Sampled[]> {
  /** Its worker's number for it. */
  readonly id?: number;
  readonly route: Route;
  readonly progress: Progress;
}
