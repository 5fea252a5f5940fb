/** A piece of a prompt before tokenizing. With `special`, the spelling of a control token becomes that token. */
export type PromptPart = { kind: "text"; text: string; special: boolean } | { kind: "image"; bytes: Uint8Array };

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

/** llama-server's sampler chain: bias, penalties, top-k, typical, top-p, min-p, temperature. */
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
};

/** A GBNF grammar with the rule `root`. */
export interface Grammar {
  gbnf: string;
  /** A lazy grammar starts at the first of these regular expressions or tokens, and sleeps during reasoning. */
  triggers?: { patterns: string[]; tokens: number[] };
  /** Tokens that the template already put in the prompt, and that a grammar without triggers must pass first. */
  prefill?: number[];
}

/** How the sampler recognises a reasoning block, and how it closes one that is over budget. */
export interface Reasoning {
  starts: number[][];
  ends: number[][];
  /** The generation prompt's tokens, which may already have opened the block. */
  prefill: number[];
  budget?: { tokens: number; closing: number[] };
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
  /** False computes the whole prompt even where it is cached, and caches none of it. */
  cachePrompt: boolean;
  /** Only generations with the same one share cached state. */
  cacheSalt?: string;
  /** The lower goes first. By default 0. */
  priority?: number;
  /** A scale for each LoRA adapter, if they differ from those that it was loaded with. */
  adapterScales?: number[];
  /** When its request reached the server, by the front's `performance.now()`. */
  arrivedAt?: number;
  /** For routing: the conversation's first user message, or a plain prompt's text. */
  opening?: string;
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
  promptMs: number;
  generationMs: number;
  draftedTokens: number;
  acceptedDraftTokens: number;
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
  readonly route: Route;
  readonly progress: Progress;
}
