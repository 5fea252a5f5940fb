import { basename } from "node:path";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { UserError } from "../../common/support/errors.ts";
import { type Gguf, readGguf } from "../../models/gguf/read.ts";
import type { DrafterOptions } from "../../runtime/draft/drafted-context.ts";
import { drafterShare, headPays, headTensors, typicalCosts } from "./costs.ts";

/** The model that drafts for a spec. Without a path, it is a head inside the spec's own. */
export interface DrafterChoice extends Pick<DrafterOptions, "type" | "maxTokens" | "minProbability"> {
  path?: string;
  /** The time of its pass as a fraction of the model's step, estimated from their sizes. */
  share: number;
}

type Kind = "model" | "mtp" | "dflash";

const NOUNS = { model: "a language model", mtp: "an MTP head", dflash: "a DFlash drafter", projector: "a projector" };

/** The longest drafts. Upstream always runs an MTP head to the full length, so there a head gets a lower limit. */
const MOST_TOKENS = { model: 16, mtp: 6, unpatched: 3 };
const DEFAULT_DFLASH_BLOCK = 16;

/** Reads a spec's drafting model, if it has one, and refuses one that would abort llama.cpp. */
export async function chooseDrafter(spec: LoadSpec): Promise<DrafterChoice | undefined> {
  const { draft, task, path: modelPath } = spec.settings;
  if (task !== "generate" || draft.kind === "none" || draft.kind === "ngram") return undefined;
  const { path, maxTokens, minProbability } = draft;
  const { manifest, traits } = spec.target.runtime;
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

  const share = drafterShare(path ? await readGguf(modelPath) : file, file);
  if (kind !== "dflash") {
    const type = kind === "mtp" ? "draft-mtp" : "draft-simple";
    const most = MOST_TOKENS[kind === "mtp" && !traits.stopsHead ? "unpatched" : kind];
    return { type, path, maxTokens: maxTokens ?? most, minProbability, share };
  }
  const missing = file.metadata.array("dflash.target_layers")?.find((layer) => Number(layer) > spec.model.layers);
  if (missing !== undefined)
    throw mismatch(spec, path, `it reads layer ${missing} and the model has ${spec.model.layers}`);
  const most = (file.metadata.number("dflash.block_size") ?? DEFAULT_DFLASH_BLOCK) - 1;
  const type = file.tensors.some(({ name }) => name === "markov_w1.weight") ? "draft-dspark" : "draft-dflash";
  return { type, path, maxTokens: Math.min(maxTokens ?? most, most), minProbability, share };
}

/** The spec with the MTP head in its file as the drafter, if no flag has chosen and the head is likely to pay. */
export async function withOwnHead(spec: LoadSpec): Promise<LoadSpec | undefined> {
  const { settings } = spec;
  const { draft, task } = settings;
  if (task !== "generate" || draft.kind !== "ngram" || draft.alone) return undefined;
  // The split route and nodes would have to carry the head's state too, and an unpatched head costs too much.
  if (settings.prefill || settings.rpc.length > 0 || !spec.target.runtime.traits.stopsHead) return undefined;
  const file = await readGguf(settings.path);
  if (headTensors(file).length === 0 || !headPays(typicalCosts(spec, drafterShare(file, file)))) return undefined;
  return { ...spec, settings: { ...settings, draft: { kind: "mtp", maxTokens: draft.maxTokens } } };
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
