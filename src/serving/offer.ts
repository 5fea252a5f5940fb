import type { Chat } from "../chat/types.ts";
import type { Inference } from "../inference/inference.ts";
import type { ModelSource } from "../models/resolve.ts";

/** A model that a folder or a config file lists. */
export interface CatalogEntry {
  name: string;
  source: ModelSource;
  /** Flags, the file's shared ones first. */
  args: string[];
  /** Where relative paths in the flags start. */
  folder: string;
  aliases: string[];
  pinned: boolean;
  idleSeconds?: number;
  /** Whether the model's header says what it is loaded for, since nobody wrote its flags. */
  detectTask?: boolean;
}

/** A model that the server offers, and the way to load it. */
export interface Offer {
  name: string;
  aliases: string[];
  /** As the user named it: the file may not be on disk yet. */
  path: string;
  /** Loaded at start-up, and never unloaded to make room. */
  pinned: boolean;
  idleSeconds?: number;
  /** Downloads and checks the model. That takes no memory, so it evicts nothing and holds up no other model. */
  prepare(): Promise<Loader>;
}

/** Rejects with `DoesNotFit` when there is no room. */
export type Loader = (signal: AbortSignal) => Promise<LoadedModel>;

export interface LoadedModel {
  path: string;
  inference: Inference;
  chat: Chat;
}
