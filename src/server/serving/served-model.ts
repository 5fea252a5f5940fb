import type { Health, Inference } from "../../common/inference/inference.ts";
import type { SpeechJob, Transcription } from "../../common/inference/speech.ts";
import type { ModelSummary } from "../../models/summary.ts";
import type { Chat, Replier } from "../chat/types.ts";
import type { Embedder } from "../embedding/inputs.ts";
import type { OutsideServer } from "../outside/server.ts";

/**
 * A loaded model, whatever runs it: a worker, a speech process or an outside server. The pool manages every model through
 * the methods. A route takes the one ability that it needs, and refuses the request if the model lacks it.
 */
export interface ServedModel {
  describe(): Description;
  health(): Health;
  /** Why the model has to be loaded again before it takes another request, if it does. */
  outdated?(): string | undefined;
  /** Calls `listener` if the model ends by itself, so that the pool can unload it without waiting for a request. */
  whenEnded?(listener: () => void): void;
  /** Ends its open requests and its processes. */
  stop(): Promise<void>;

  readonly chat?: Replier;
  readonly embed?: Embedder;
  transcribe?(job: SpeechJob, signal: AbortSignal): Promise<Transcription>;
  /** The server that takes the model's requests as they came. */
  readonly proxy?: OutsideServer;
  readonly internals?: Internals;
}

/** What is known of a model only once it is loaded. */
export interface Description {
  path: string;
  /** Where its outside server listens. */
  url?: string;
  /** These replace the estimates that were read from its files. */
  facts?: Partial<Pick<ModelSummary, "device" | "contextSize" | "sees" | "hears" | "infills">>;
}

/** The tokenizer, slots, template and adapters of a model that runs in a worker of ours. */
export interface Internals {
  inference: Inference;
  chat: Chat;
}

/**
 * Loads a model. It rejects with `DoesNotFit` when there is no room, and the pool then unloads another model and tries
 * again. Once the signal aborts, it ends what it has started and rejects.
 */
export type Loader = (options: LoadOptions) => Promise<ServedModel>;

/** What the pool gives to each load. */
export interface LoadOptions {
  signal: AbortSignal;
  /** The ports of the commands that are starting and may not listen yet, so that no two get the same port. */
  claimedPorts: Set<number>;
  /** Whether the pool has a model to unload if this one does not fit. */
  canMakeRoom?: boolean;
  /**
   * Runs a later load of this model, such as a worker on a second device, when no other load is running. The loader has
   * the turn itself until it returns, so it may call this but must not wait for the result.
   */
  inTurn<T>(load: () => Promise<T>, signal: AbortSignal): Promise<T>;
}
