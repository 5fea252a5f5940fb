import type { JsonObject } from "../../common/support/json.ts";
import type { ModelSource } from "../../models/resolve.ts";
import type { ModelSummary } from "../../models/summary.ts";
import type { OutsideSpec } from "../outside/spec.ts";
import type { Filters } from "./filters.ts";
import type { Loader } from "./served-model.ts";

/** How a model is served, whatever runs it. */
export interface Terms {
  name: string;
  aliases: string[];
  /** Loaded at start-up, and never unloaded to make room. */
  pinned: boolean;
  /** Loaded after start-up, and from then on like any other. */
  preload?: boolean;
  idleSeconds?: number;
  group?: Group;
  matrix?: Matrix;
  /** The most requests that may run or wait. */
  maxRequests?: number;
  filters?: Filters;
  about?: About;
  tags?: string[];
}

/** Which models make way for each other even where memory would hold both. */
export interface Group {
  name: string;
  /** Its members run one at a time. */
  swap: boolean;
  /** A member unloads the models of all other groups, but for `persistent` ones. */
  exclusive: boolean;
  persistent: boolean;
}

/** The sets of models that may be loaded together, and what it costs to unload each model. The usual cost is 1. */
export interface Matrix {
  sets: Record<string, Combination>;
  costs: Record<string, number>;
}

/** One model, another set by its name, or all or any one of several. */
export type Combination =
  { kind: "model"; name: string } | { kind: "set"; name: string } | { kind: "all" | "any"; parts: Combination[] };

/** A name that stands for one of several models, which is chosen for each request. */
export interface Selector {
  name: string;
  /** `pin` takes the first target, `warm` a loaded one, and `spillover` the next once the others are busy. */
  strategy: "pin" | "warm" | "spillover";
  targets: string[];
  /** How many requests make a target busy. */
  spillover: number;
  about: About;
}

/** While a profile is active, each of its pins replaces a name with another. An empty one turns the name off. */
export interface Profile {
  id: string;
  description: string;
  pins: Record<string, string>;
}

export interface RedirectRules {
  selectors: Selector[];
  profiles: Profile[];
}

/** What a config says of a model for clients to read. */
export interface About {
  title?: string;
  description?: string;
  metadata?: JsonObject;
  command?: string;
  /** Why it is listed but cannot be served, and what to do. */
  unavailable?: string;
  listed?: "no" | "with aliases";
}

/** A model that a folder or a config file lists. */
export interface CatalogEntry extends Terms {
  source: ModelSource | { outside: OutsideSpec; mayRunNatively?: boolean };
  /** Flags, the file's shared ones first. */
  args: string[];
  /** Where relative paths in the flags start. */
  folder: string;
}

export interface Catalog extends Partial<RedirectRules> {
  entries: CatalogEntry[];
  apiKeys?: string[];
  warnings?: string[];
}

/** A model that the server offers, and the way to load it. */
export interface Offer extends Terms {
  /** As the user named it: the file may not be on disk yet. */
  path: string;
  outside?: boolean;
  /** It runs by itself elsewhere, so it takes no room here. */
  remote?: boolean;
  /**
   * Set for a command whose config gives no size. No memory is counted for it, so other loads need not wait while it
   * starts.
   */
  unsized?: boolean;
  /** Offers with the same name and identity are the same, so a change to the config leaves the model running. */
  identity?: string;
  /** Reads what is on disk, and rejects if nothing is. */
  summarize?(): Promise<ModelSummary>;
  /** Downloads and checks the model. That takes no memory, so it evicts nothing and holds up no other model. */
  prepare(): Promise<Loader>;
}
