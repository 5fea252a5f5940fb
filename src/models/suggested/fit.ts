import listed from "../../../config/models.json";
import { DEFAULT_CONTEXT } from "../../common/inference/settings.ts";
import { GiB } from "../../common/support/units.ts";
import { splitQuantization } from "../hub/reference.ts";
import { SUGGESTED_MODELS, type SuggestedModel, USES, type Use } from "./list.ts";

/** The device that a model would run on. */
export interface Machine {
  description: string;
  kind: "cpu" | "gpu" | "integrated" | "accelerator";
  /** What a model can have when no other is loaded. */
  memoryBytes: number;
  cores: number;
}

/** A listed model, as it would run on one machine for one use. */
export interface Suggestion {
  use: Use;
  name: string;
  repository: string;
  quantization?: string;
  /** The size of its download, with its drafter. */
  bytes: number;
  fits: boolean;
  context?: number;
  /** An estimate, without drafts. */
  tokens_per_second?: number;
  drafter?: string;
}

const GIGABYTE = 1e9;

/** An agent's first prompt alone can be 17,000 tokens. */
const LEAST_CONTEXT: Record<Use, number> = { coding: 32_768, chat: 8192, embeddings: 512, speech: 0 };

/** A model slower than this is suggested only after the faster ones. */
const USABLE_TOKENS_PER_SECOND = 8;

/** The part of a step that does not depend on the size of the weights. */
const STEP_SECONDS = 0.004;

const SHOWN_FOR_EACH_USE = 3;

/** Every listed model for each of its uses, in the order of preference. */
export function allSuggestions(machine: Machine): Suggestion[] {
  return USES.flatMap((use) =>
    SUGGESTED_MODELS.filter(({ uses }) => uses.includes(use)).map((model) => onMachine(model, use, machine)),
  );
}

/** The first few models for each use that fit. */
export function bestSuggestions(machine: Machine): Suggestion[] {
  const usable = ({ tokens_per_second: speed = Infinity }: Suggestion) => Math.min(speed, USABLE_TOKENS_PER_SECOND);
  const fitting = allSuggestions(machine).filter(({ fits }) => fits);
  return [...Map.groupBy(fitting, ({ use }) => use).values()].flatMap((models) =>
    models.sort((a, b) => usable(b) - usable(a)).slice(0, SHOWN_FOR_EACH_USE),
  );
}

function onMachine(model: SuggestedModel, use: Use, machine: Machine): Suggestion {
  const { name, repository, drafter, gigabytesPerToken, context: trained = 0, kvBytesPerToken = 0 } = model;
  const bytes = Math.round((model.gigabytes + (drafter?.gigabytes ?? 0)) * GIGABYTE);
  // Beside its weights and its KV cache, a model needs scratch memory and room for checkpoints.
  const spare = machine.memoryBytes - 1.1 * bytes - GiB;
  const wanted = Math.min(trained, DEFAULT_CONTEXT[use === "embeddings" ? "embed" : "generate"]);
  const context = Math.min(wanted, 1024 * Math.floor(spare / kvBytesPerToken / 1024));
  const fits = spare > 0 && context >= LEAST_CONTEXT[use];
  return {
    use,
    name,
    repository,
    quantization: splitQuantization(repository)[1],
    bytes,
    fits,
    context: (fits && context) || undefined,
    tokens_per_second: gigabytesPerToken && Math.round(1 / (gigabytesPerToken / bandwidthOf(machine) + STEP_SECONDS)),
    drafter: drafter && (drafter.kind === "dflash" ? "DFlash" : "MTP"),
  };
}

/** Generating reads the weights once for each token, so its speed follows from that of the memory. */
function bandwidthOf({ description, kind, cores }: Machine): number {
  const known = listed.bandwidths.find(
    (row) => row.kind === kind && new RegExp(row.devices ?? "", "i").test(description),
  );
  const { gigabytesPerSecond = 50, perCore = Infinity } = known ?? {};
  return Math.min(gigabytesPerSecond, perCore * cores);
}
