import type { Sampling } from "./generation.ts";

/** llama-server's letter for each sampler. */
const LETTERS = {
  e: "penalties",
  d: "dry",
  s: "top_n_sigma",
  k: "top_k",
  y: "typ_p",
  p: "top_p",
  m: "min_p",
  x: "xtc",
  t: "temperature",
  i: "infill",
} as const;

export type SamplerName = (typeof LETTERS)[keyof typeof LETTERS];

const SPELLINGS = new Map<string, SamplerName>([
  ...Object.entries(LETTERS),
  ...Object.values(LETTERS).map((name) => [name.replaceAll("_", ""), name] as const),
  ["nucleus", "top_p"],
  ["temp", "temperature"],
  ["typ", "typ_p"],
  ["typical", "typ_p"],
  ["typicalp", "typ_p"],
]);

/** Reads an order of samplers from names or letters. What it throws goes on from the name of a field or a flag. */
export function samplerOrder(words: Iterable<string>): SamplerName[] {
  const order = [...words].map((word) => {
    const name = SPELLINGS.get(word.toLowerCase().replace(/[-_ ]/g, ""));
    if (name) return name;
    throw new Error(`names the sampler "${word.slice(0, 40)}": choose from ${Object.values(LETTERS).join(", ")}`);
  });
  const repeated = order.find((name, index) => order.indexOf(name) < index);
  if (repeated) throw new Error(`names ${repeated} twice`);
  return order;
}

/** The settings that are one number each, with the names that llama-server's requests give them. */
export const NUMERIC_SAMPLING = [
  ["temperature", "temperature"],
  ["topK", "top_k"],
  ["topP", "top_p"],
  ["minP", "min_p"],
  ["typicalP", "typical_p"],
  ["repeatPenalty", "repeat_penalty"],
  ["presencePenalty", "presence_penalty"],
  ["frequencyPenalty", "frequency_penalty"],
  ["repeatLastN", "repeat_last_n"],
  ["minKeep", "min_keep"],
  ["topNSigma", "top_n_sigma"],
  ["xtcProbability", "xtc_probability"],
  ["xtcThreshold", "xtc_threshold"],
  ["dynatempRange", "dynatemp_range"],
  ["dynatempExponent", "dynatemp_exponent"],
  ["dryMultiplier", "dry_multiplier"],
  ["dryBase", "dry_base"],
  ["dryAllowedLength", "dry_allowed_length"],
  ["dryLastN", "dry_penalty_last_n"],
  ["mirostat", "mirostat"],
  ["mirostatTau", "mirostat_tau"],
  ["mirostatEta", "mirostat_eta"],
] as const;

/** Settings under llama-server's names, but for the bias. The bridge reads the same names. */
export function samplingFields(sampling: Partial<Sampling>) {
  return {
    ...Object.fromEntries(NUMERIC_SAMPLING.map(([key, name]) => [name, sampling[key]])),
    seed: sampling.seed,
    ignore_eos: sampling.ignoreEos,
    samplers: sampling.order,
    dry_sequence_breakers: sampling.dryBreakers,
  };
}
