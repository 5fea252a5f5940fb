import type { NativeDevice } from "../../runtime/core/core.ts";
import type { Block } from "../../worker/scheduler/types.ts";
import type { Generation, Grammar, Prompt, PromptPart, Sampled } from "../inference/generation.ts";
import type { EraseScope, LoadedFacts, SlotStatus } from "../inference/inference.ts";
import type { WarmProgress } from "../inference/shapes.ts";
import type { VocabularyTable } from "../inference/vocabulary.ts";
import type { Answer, Call, Fault } from "../ipc/calls.ts";
import type { LoadPlan, LoadSpec, Target } from "./load.ts";

export interface Loaded {
  plan: LoadPlan;
  facts: LoadedFacts;
  vocabulary: VocabularyTable;
  deviceDescription: string;
  warmth: WarmProgress;
}

/** Consecutive tokens of one slot, with outputs wanted for the last `rows`. */
export interface TrialChunk {
  slot: number;
  position: number;
  tokens: number[];
  rows: number;
}

/** What a batch may be in a worker that has a model open for trial. */
export interface TrialFacts {
  device: string;
  description: string;
  batchSize: number;
  sequencesPerBatch: number;
  /** Where each token count is compiled: the only lengths that a chunk should have. */
  ladder?: number[];
  /** The tokens that the model expects at the start of a text. */
  start: number[];
}

/** A model that is open to give logits. */
export interface LogitsModel {
  /** The ggml name of the device that it is loaded on. */
  device: string;
  /** Equal for two models whose token numbers mean the same. */
  vocabularyKey: string;
  /** The tokens that the model expects at the start of a text. */
  start: number[];
}

/** The start of a prompt, with what else decides its state and who may share it. */
export interface Prefix extends Pick<Generation, "cacheSalt" | "adapterScales"> {
  tokens: number[];
}

/** What a worker lacks of a prompt. */
export interface Lack {
  /** How many of its tokens the worker has the state of. */
  known: number;
  /** The blocks that hold the rest of the prompt. `capacity` is how many bytes of them the worker can keep. */
  blocks: Block[];
  capacity: number;
}

/** Calls to the worker's main thread, which answers between steps. */
export interface Calls {
  devices(target: Target): NativeDevice[];
  plan(spec: LoadSpec): LoadPlan;
  warmth(spec: LoadSpec): WarmProgress;
  /** With `selfTest`, the load fails unless the device also computes a few tokens. */
  load(spec: LoadSpec & { selfTest: boolean }): Loaded;
  embed(inputs: number[][]): Float32Array[];
  slots(none: undefined): SlotStatus[];
  eraseCache(scope: EraseScope): number;
  /** Saves what is worth saving, for at most this many milliseconds. */
  flush(milliseconds: number): void;

  /** The three steps of handing a prompt's state from one worker to another, as `Handover` has them. */
  lack(prefix: Prefix): Lack | undefined;
  giveBlock(request: { prefix: Prefix; block: Block }): Uint8Array | undefined;
  takeBlock(request: { block: Block; state: Uint8Array }): boolean;

  /** Loads a model with no scheduler, to compute batches as they are given. `rows` is the most outputs of one. */
  openTrial(spec: LoadSpec & { rows: number }): TrialFacts;
  trialTokens(request: { text: string; special: boolean }): number[];
  /** Each chunk's logits or, for a model loaded to embed, embeddings. A chunk at position 0 starts its slot afresh. */
  trialBatch(chunks: TrialChunk[]): Float32Array[];

  /** Loads a model for one sequence of `cells`, in batches of `batchSize`. Unlike a trial it works on any runtime. */
  openLogits(spec: LoadSpec & { cells: number; batchSize: number }): LogitsModel;
  logitsTokens(text: string): number[];
  logits(chunk: Omit<TrialChunk, "slot">): Float32Array;
}

/** Calls to its tokenizer thread, which has a channel of its own so that neither waits for the other. */
export interface TokenizerCalls {
  tokenize(request: { parts: PromptPart[]; addSpecial: boolean; start: number }): Prompt;
  checkGrammar(grammar: Grammar): void;
}

export type ToWorker =
  | Call
  /** `generated` is what an earlier worker had produced. `maxTokens` is finite and counts those too. */
  | { type: "submit"; id: number; generation: Generation; generated: number[] }
  /** Cancels a generation or a call. */
  | { type: "cancel"; id: number };

export interface Output {
  id: number;
  tokens: Sampled[];
  finished: boolean;
  cachedTokens: number;
  partedAt?: number;
  draftedTokens: number;
  /** How many of the drafted tokens came from the request's prediction. */
  predicted?: number;
}

/** Sent for every step, which is also how the front knows that the worker is alive. */
export interface StepReport {
  type: "step";
  milliseconds: number;
  admitted: number[];
  outputs: Output[];
  /** For the requests that asked how far their prompts are. */
  prompts?: { id: number; cachedTokens: number; processedTokens: number }[];
  preempted: number;
  restoredTokens: number;
  coldShape: boolean;
  /** What became of the image tile that the step asked for. Steps go on while another thread encodes it. */
  tile?: { id: number; placed: boolean };
  load: { running: number; waiting: number; usedCells: number };
}

export type FromWorker =
  | Answer
  | StepReport
  /** The requests that hold a slot. It is sent before a step whenever they have changed. */
  | { type: "running"; ids: number[] }
  | { type: "warm"; progress: WarmProgress }
  | { type: "warning"; message: string }
  /** One request has failed, and the worker goes on. */
  | { type: "refused"; id: number; fault: Fault }
  /** The worker is about to exit. `culprits` are the requests to blame, where it knows them. */
  | { type: "dying"; message: string; culprits?: number[] };

/** The tokenizer's channel in the worker. */
export const TOKENIZER_DESCRIPTOR = 5;
