import type { Sampling } from "./generation.ts";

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
