import type { Sampling } from "../../common/inference/generation.ts";
import { type SamplerName, samplerOrder } from "../../common/inference/sampler-names.ts";
import { NUMERIC_SAMPLING } from "../../common/inference/sampling-fields.ts";
import { type Flags, flag, type Reader } from "./flag.ts";
import * as read from "./readers.ts";

const logitBias: Reader<[token: number, bias: number]> = {
  placeholder: "TOKEN+BIAS",
  read(value) {
    const [, token, bias] = value.match(/^(\d+)([+-].+)$/) ?? [];
    if (!token || !bias) return read.reject("a token id and a bias, as in 15043+1 or 15043-inf", value);
    return [Number(token), bias === "-inf" ? -Infinity : read.decimal().read(bias)];
  },
};

function order(placeholder: string, split: (text: string) => Iterable<string>): Reader<SamplerName[]> {
  return { placeholder, read: (text) => samplerOrder(split(text)) };
}

const share = read.decimal(0, 1);

export const SAMPLING = {
  temperature: flag("--temp --temperature $TEMPERATURE", read.decimal(), "Temperature; 0 is greedy"),
  topK: flag("--top-k $TOP_K", read.integer(-1), "Keep the N likeliest tokens; 0 keeps all"),
  topP: flag("--top-p $TOP_P", share, "Keep the likeliest tokens up to this total probability"),
  minP: flag("--min-p $MIN_P", share, "Drop tokens below this share of the likeliest"),
  typicalP: flag("--typical-p --typical", share, "Locally typical sampling; 1 is off"),
  repeatPenalty: flag("--repeat-penalty $REPEAT_PENALTY", read.positive, "Repeat penalty; 1 is off"),
  presencePenalty: flag("--presence-penalty $PRESENCE_PENALTY", read.decimal(), "Presence penalty; 0 is off"),
  frequencyPenalty: flag("--frequency-penalty $FREQUENCY_PENALTY", read.decimal(), "Frequency penalty; 0 is off"),
  repeatLastN: flag("--repeat-last-n", read.integer(-1), "Tokens that the penalties see; -1 is all"),
  seed: flag("-s --seed", read.orAuto(read.integer(0, 2 ** 32 - 1)), "Random seed (default: one for each request)"),
  logitBias: flag("-l --logit-bias", logitBias, "Change a token's logit, as in 15043+1 or 15043-inf"),
  ignoreEos: flag("--ignore-eos", read.toggle, "Never end a reply before its limit"),
  order: flag(
    "--samplers",
    order("NAME;...", (text) => text.split(";").filter(Boolean)),
    "Which samplers run, and in which order",
  ),
  letters: flag(
    "--sampler-seq --sampling-seq",
    order("LETTERS", (text) => text),
    "The same in letters (default: edskypmxt)",
  ),
  topNSigma: flag("--top-n-sigma --top-nsigma", read.decimal(), "Keep logits within this many deviations of the best"),
  xtcProbability: flag("--xtc-probability", share, "How often XTC drops the likeliest tokens; 0 is off"),
  xtcThreshold: flag("--xtc-threshold", share, "The probability above which it drops all but one"),
  dynatempRange: flag("--dynatemp-range", read.decimal(), "How far the temperature follows the entropy; 0 is off"),
  dynatempExponent: flag("--dynatemp-exp", read.decimal(0), "The exponent of that"),
  dryMultiplier: flag("--dry-multiplier", read.decimal(0), "DRY's penalty on repeated sequences; 0 is off"),
  dryBase: flag("--dry-base", read.decimal(), "How it grows with their length"),
  dryAllowedLength: flag("--dry-allowed-length", read.integer(0), "The length that goes free"),
  dryLastN: flag("--dry-penalty-last-n", read.integer(-1), "Tokens that DRY sees; -1 is all"),
  dryBreakers: flag("--dry-sequence-breaker", read.text("TEXT"), "Text that no sequence spans, or none"),
  mirostat: flag("--mirostat", read.integer(0, 2), "Mirostat's version, in place of the other samplers; 0 is off"),
  mirostatTau: flag("--mirostat-ent", read.decimal(0), "Its target entropy"),
  mirostatEta: flag("--mirostat-lr", read.decimal(0), "Its learning rate"),
  minKeep: flag("--min-keep", read.integer(0), "The fewest tokens that a filter may leave"),
};

/** The sampling values that the flags give, with those of `base` for the rest. */
export function samplingSettings(flags: Flags, base: Sampling): Sampling {
  const sampling = { ...base };
  for (const [key] of NUMERIC_SAMPLING) sampling[key] = flags.get(SAMPLING[key]) ?? base[key];
  const breakers = flags.all(SAMPLING.dryBreakers);
  return {
    ...sampling,
    temperature: Math.max(sampling.temperature, 0),
    topK: Math.max(sampling.topK, 0),
    seed: flags.get(SAMPLING.seed),
    logitBias: flags.all(SAMPLING.logitBias),
    ignoreEos: flags.get(SAMPLING.ignoreEos) ?? base.ignoreEos,
    order: flags.get(SAMPLING.order) ?? flags.get(SAMPLING.letters) ?? base.order,
    dryBreakers: breakers.length > 0 ? breakers.filter((text) => text !== "none") : base.dryBreakers,
  };
}
