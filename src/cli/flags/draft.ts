import type { DraftSettings } from "../../common/inference/settings.ts";
import { UsageError } from "../../common/support/errors.ts";
import { type Flags, flag } from "./flag.ts";
import * as read from "./readers.ts";

const MODEL_KINDS = { "draft-simple": "model", "draft-mtp": "mtp", "draft-dflash": "dflash" } as const;
const NGRAM_TYPES = ["ngram", "ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"] as const;
const specType = read.choice(["none", ...NGRAM_TYPES, "draft-simple", "draft-mtp", "draft-dflash"], "TYPE");

export const DRAFT = {
  mtp: flag("--mtp", read.path(), "Draft with this MTP head"),
  dflash: flag("--dflash", read.path(), "Draft with this DFlash model"),
  model: flag("-md --model-draft --spec-draft-model $SPEC_DRAFT_MODEL", read.path(), "Draft with this smaller model"),
  types: flag(
    "--spec-type $SPEC_TYPE",
    read.list(specType),
    "none, ngram for no model's drafts, or what --model-draft is: draft-simple, draft-mtp or draft-dflash. " +
      "draft-mtp alone uses the head inside the model",
  ),
  maxTokens: flag(
    "--mtp-max --spec-draft-n-max --draft-max --draft-n --draft $SPEC_DRAFT_N_MAX $DRAFT_MAX",
    read.integer(0, 256),
    "An upper bound on the tokens in a draft, of any kind",
  ),
  fixed: flag(
    "--draft-fixed",
    read.integer(1, 256),
    "Verify this many of the drafting model's tokens in every step, whether or not they pay. For measurements",
  ),
  minProbability: flag(
    "--mtp-p-min --spec-draft-p-min --draft-p-min $SPEC_DRAFT_P_MIN",
    read.decimal(0, 1),
    "End a model's draft at a token less likely than this",
  ),
};

/** The drafting model that the flags name, if any. */
export function draftSettings(flags: Flags): DraftSettings {
  const types = flags.all(DRAFT.types).flat();
  const fixed = flags.has(DRAFT.fixed) || undefined;
  const maxTokens = flags.get(fixed ? DRAFT.fixed : DRAFT.maxTokens);
  if (types.at(-1) === "none" || maxTokens === 0) return { kind: "none" };

  const files = [DRAFT.mtp, DRAFT.dflash, DRAFT.model].filter((file) => flags.has(file));
  if (files.length > 1) throw conflict(files.map(({ name }) => name));
  const path = files[0] && flags.get(files[0]);

  const named = new Map<"model" | "mtp" | "dflash", string>();
  for (const [type, kind] of Object.entries(MODEL_KINDS)) {
    if (types.some((given) => given === type)) named.set(kind, `--spec-type ${type}`);
  }
  for (const kind of ["mtp", "dflash"] as const) if (flags.has(DRAFT[kind])) named.set(kind, DRAFT[kind].name);
  if (named.size > 1) throw conflict([...named.values()]);

  const [kind = path ? "model" : undefined] = named.keys();
  if (!kind && fixed) throw new UsageError("--draft-fixed needs a drafting model");
  if (!kind) return { kind: "ngram", maxTokens, alone: types.length > 0 || undefined };
  if (!path && kind !== "mtp") throw new UsageError(`${named.get(kind)} needs --model-draft FILE`);
  return { kind, path, maxTokens, fixed, minProbability: flags.get(DRAFT.minProbability) };
}

function conflict(names: string[]): UsageError {
  return new UsageError(`${names.join(" and ")} exclude each other: a model has one drafter`);
}
