import type { MetadataOverride } from "../common/inference/settings.ts";
import type { Metadata } from "./gguf/metadata.ts";

/** The keys that list the added tokens which take in the white space beside them. llama.cpp has none for that. */
export const STRIPPING_KEYS = { before: "engine.lstrip_token_ids", after: "engine.rstrip_token_ids" } as const;

const KEYS = {
  nfc: "tokenizer.ggml.normalizer.nfc",
  lowercase: "tokenizer.ggml.normalizer.lowercase",
  stripAccents: "tokenizer.ggml.normalizer.strip_accents",
  addSpacePrefix: "tokenizer.ggml.add_space_prefix",
} as const;

/** Qwen's tokenizers apply NFC, though most of their GGUF files are older than the key that says so. */
const COMPOSING = ["qwen2", "deepseek-r1-qwen", "qwen35"];

/** What a header says about its tokenizer. */
export interface TokenizerFacts {
  model?: string;
  pre?: string;
  prependScheme?: string;
  switches: Record<string, boolean | undefined>;
  strips: { before: number[]; after: number[] };
}

/** The steps of a model's original tokenizer that llama.cpp leaves out or gets wrong, and that engine takes itself. */
export interface Normalization extends Pick<TokenizerFacts, "strips"> {
  form?: "nfc" | "bert" | "bert without accents";
  /** Which texts get a space in front unless they start with one: the prompt's first, or each between added tokens. */
  prefix?: "first" | "always";
}

export function tokenizerFactsOf(metadata: Metadata): TokenizerFacts {
  const ids = (key: string) => metadata.array(key)?.map(Number) ?? [];
  return {
    model: metadata.string("tokenizer.ggml.model"),
    pre: metadata.string("tokenizer.ggml.pre"),
    prependScheme: metadata.string("tokenizer.ggml.metaspace.prepend_scheme"),
    switches: Object.fromEntries(Object.values(KEYS).map((key) => [key, metadata.boolean(key)])),
    strips: { before: ids(STRIPPING_KEYS.before), after: ids(STRIPPING_KEYS.after) },
  };
}

export function normalizationOf(facts: TokenizerFacts, overrides: MetadataOverride[] = []): Normalization {
  const { model, pre = "", prependScheme, strips } = facts;
  function isOn(key: string): boolean | undefined {
    const override = overrides.find((each) => each.key === key);
    return override ? override.value === "true" : facts.switches[key];
  }
  if (model === "bert") {
    const stripsAccents = isOn(KEYS.stripAccents) ?? isOn(KEYS.lowercase) ?? true;
    return { strips, form: stripsAccents ? "bert without accents" : "bert" };
  }
  const prefixes = model === "llama" && isOn(KEYS.addSpacePrefix) !== false;
  return {
    strips,
    form: (isOn(KEYS.nfc) ?? COMPOSING.includes(pre)) ? "nfc" : undefined,
    prefix: prefixes && (prependScheme === "first" || prependScheme === "always") ? prependScheme : undefined,
  };
}

/** Turns off llama.cpp's own version of the steps that engine takes. */
export function stepsTakenOver({ form, prefix }: Normalization): MetadataOverride[] {
  const keys = [form === "bert without accents" ? KEYS.stripAccents : [], prefix ? KEYS.addSpacePrefix : []].flat();
  return keys.map((key) => ({ key, type: "bool", value: "false" }));
}
