import { basename } from "node:path";
import { type Gguf, readGguf } from "../../models/gguf/read.ts";
import type { LoadSpec } from "../../protocol/worker.ts";
import type { DrafterOptions } from "../../runtime/draft/drafted-context.ts";
import { UserError } from "../../support/errors.ts";

/** The model that drafts for a spec. Without a path, it is a head inside the spec's own. */
export interface DrafterChoice extends Pick<DrafterOptions, "type" | "maxTokens" | "minProbability"> {
  path?: string;
}

type Kind = "model" | "mtp" | "dflash";

const NOUNS = { model: "a language model", mtp: "an MTP head", dflash: "a DFlash drafter", projector: "a projector" };

const DEFAULT_TOKENS = 3;
const DEFAULT_DFLASH_BLOCK = 16;

/** Reads a spec's drafting model, if it has one, and refuses one that would abort llama.cpp. */
export async function chooseDrafter(spec: LoadSpec): Promise<DrafterChoice | undefined> {
  const { draft, task, path: modelPath } = spec.settings;
  if (task !== "generate" || draft.kind === "none" || draft.kind === "ngram") return undefined;
  const { path, maxTokens, minProbability } = draft;
  const { manifest } = spec.target.runtime;
  if (!manifest.capabilities.includes("draft")) {
    throw new UserError(`the runtime ${manifest.name} cannot draft with a model: use --spec-type ngram`);
  }

  const file = await readGguf(path ?? modelPath);
  const found = kindOf(file);
  const hasHead = draft.kind === "mtp" && file.tensors.some(({ name }) => name.includes(".nextn."));
  if (!path && !hasHead) throw new UserError(`${basename(modelPath)} has no MTP head: give one with --mtp FILE`);
  // As in llama-server, --model-draft takes any kind of drafter.
  const kind = hasHead || draft.kind !== "model" || found === "projector" ? draft.kind : found;
  if (!hasHead && kind !== found) throw mismatch(spec, path, `it is ${NOUNS[found]}, not ${NOUNS[kind]}`);

  if (kind !== "dflash") {
    const type = kind === "mtp" ? "draft-mtp" : "draft-simple";
    return { type, path, maxTokens: maxTokens ?? DEFAULT_TOKENS, minProbability };
  }
  const missing = file.metadata.array("dflash.target_layers")?.find((layer) => Number(layer) > spec.model.layers);
  if (missing !== undefined)
    throw mismatch(spec, path, `it reads layer ${missing} and the model has ${spec.model.layers}`);
  const most = (file.metadata.number("dflash.block_size") ?? DEFAULT_DFLASH_BLOCK) - 1;
  const type = file.tensors.some(({ name }) => name === "markov_w1.weight") ? "draft-dspark" : "draft-dflash";
  return { type, path, maxTokens: Math.min(maxTokens ?? most, most), minProbability };
}

/** The refusal of a drafter that does not suit the spec's model. */
export function mismatch({ settings }: LoadSpec, path: string | undefined, why: string): UserError {
  const drafter = path ? basename(path) : "its own MTP head";
  return new UserError(
    `${basename(settings.path)} cannot take drafts from ${drafter} (${why}): use another drafter or none`,
  );
}

function kindOf({ metadata, tensors }: Gguf): Kind | "projector" {
  const architecture = metadata.string("general.architecture");
  if (architecture === "clip") return "projector";
  if (architecture === "dflash") return "dflash";
  const headAlone =
    tensors.some(({ name }) => name.includes(".nextn.")) && !tensors.some(({ name }) => name.startsWith("blk.0."));
  return headAlone || architecture === "gemma4-assistant" ? "mtp" : "model";
}
