import type { AheadWork, Generation, Prompt, PromptPart, Run, Tokenizing } from "./generation.ts";
import type { Pooling } from "./settings.ts";
import type { Vocabulary } from "./vocabulary.ts";

/** What is known of a model once it is loaded. */
export interface LoadedFacts {
  /** The ggml name of the device, such as `Vulkan0` or `CPU`. */
  device: string;
  /** The most tokens that one request may hold, prompt and reply together. */
  contextSize: number;
  trainedContextSize: number;
  parallel: number;
  generates: boolean;
  /** Set when the model was loaded to embed or, with `rank`, to rerank. */
  pooling?: Pooling;
  embeddingSize: number;
  seesImages: boolean;
  hearsAudio?: boolean;
  /** Its LoRA adapters, and whether its runtime can change their scales. */
  adapters?: { path: string; scale: number }[];
  scalesAdapters?: boolean;
  /** The model's own Jinja templates and rerank prompt, where it has them. */
  templates: { chat?: string; toolUse?: string; rerank?: string };
}

/** Whether requests can be served now. `progress` runs from 0 to 1. */
export type Health =
  | { status: "ok" }
  | { status: "loading" | "warming" | "recovering" | "stopping" | "failed"; detail: string; progress?: number };

/** One of the `--parallel` places that a request can run in. */
export interface SlotStatus {
  id: number;
  processing: boolean;
  tokens: number;
}

/** `memory` frees the pool and the RAM tier, once their prompts are on disk. `all` deletes those too. */
export type EraseScope = "memory" | "all";

/** A loaded model, as the front process sees it. Failures are `RequestError`s. */
export interface Inference {
  readonly facts: LoadedFacts;
  readonly vocabulary: Vocabulary;
  health(): Health;
  /** Why the model has to be loaded anew, if its files are no longer the ones that were loaded. */
  outdated?(): string | undefined;
  /** Each part is tokenized by itself. `addSpecial` adds the model's start and end tokens around the whole. */
  tokenize(parts: PromptPart[], addSpecial: boolean, how?: Tokenizing): Promise<Prompt>;
  /** Holds places in the queue until it is disposed of. It throws only if the queue is full already. */
  reserve(places: number): Disposable;
  /** Resolves once the request is queued. Rejects on an overlong prompt, a bad token or grammar. */
  generate(generation: Generation, signal: AbortSignal): Promise<Run>;
  /** Queues work that gives way to every request. It is dropped when `signal` aborts, or the cache is erased. */
  computeAhead?(work: AheadWork, signal: AbortSignal): void;
  /** One pooled vector an input, not normalized. Under `rank` pooling it holds the scores. */
  embed(inputs: number[][], signal: AbortSignal): Promise<Float32Array[]>;
  slots(): Promise<SlotStatus[]>;
  /** Forgets every cached prompt that no request is using, and returns how many tokens that was. */
  eraseCache(scope: EraseScope): Promise<number>;
  /** Ends open requests, saves what is worth saving and stops the model's processes, within 3 s. */
  stop(): Promise<void>;
}
