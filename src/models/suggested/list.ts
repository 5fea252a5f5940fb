import listed from "../../../config/models.json";
import { suggestion } from "../../common/support/suggest.ts";

export const USES = ["coding", "chat", "embeddings", "speech"] as const;

export type Use = (typeof USES)[number];

/** An entry of `config/models.json`. */
export interface SuggestedModel {
  /** Its short name, which stands for `repository` wherever a model is named. */
  name: string;
  uses: string[];
  /** As `-hf` takes it. */
  repository: string;
  /** The size of its download, with its projector. */
  gigabytes: number;
  /** The weights that are read for each generated token. */
  gigabytesPerToken?: number;
  /** The context that it was trained on. */
  context?: number;
  kvBytesPerToken?: number;
  /** An MTP head that has no repository is inside the model's own file. */
  drafter?: { kind: string; repository?: string; gigabytes?: number };
}

/** In the order of preference. */
export const SUGGESTED_MODELS: readonly SuggestedModel[] = listed.models;

export function suggestedModel(name: string): SuggestedModel | undefined {
  const bare = name
    .trim()
    .toLowerCase()
    .replace(/:latest$/, "");
  return SUGGESTED_MODELS.find((model) => model.name === bare);
}

/** The short name of a repository's model, given as `OWNER/NAME:QUANT` or, for a checkpoint, as `OWNER/NAME`. */
export function shortNameOf(reference: string): string | undefined {
  return SUGGESTED_MODELS.find(({ repository }) => repository.toLowerCase() === reference.toLowerCase())?.name;
}

/** What to try in place of a word that is neither a repository nor a short name. */
export function adviceForName(word: string): string {
  const typed = word.trim().toLowerCase().slice(0, 80);
  const names = SUGGESTED_MODELS.map(({ name }) => name);
  const familyOf = (name: string) => name.split(":")[0];
  const sizes = names.filter((name) => familyOf(name) === familyOf(typed));
  const near = sizes.length > 0 ? `did you mean ${sizes.join(" or ")}?` : suggestion(typed, names);
  const words =
    typed
      .replace(/:latest$/, "")
      .match(/\w[\w.-]*/g)
      ?.join(" ") ?? "WORDS";
  return `${near ? `${near} ` : ""}engine models lists the short names, and engine search ${words} finds an OWNER/NAME`;
}
