import type { ChatSettings, JsonObject } from "../../chat/types.ts";
import { DEFAULT_SAMPLING, type Sampling } from "../../inference/generation.ts";
import { readUserText } from "../../support/user-text.ts";
import { type FlagGroups, type Flags, flag, type Reader } from "./flag.ts";
import * as read from "./readers.ts";

const logitBias: Reader<[token: number, bias: number]> = {
  placeholder: "TOKEN+BIAS",
  read(value) {
    const [, token, bias] = value.match(/^(\d+)([+-].+)$/) ?? [];
    if (!token || !bias) return read.reject("a token id and a bias, as in 15043+1 or 15043-inf", value);
    return [Number(token), bias === "-inf" ? -Infinity : read.decimal().read(bias)];
  },
};

const jsonObject: Reader<JsonObject> = {
  placeholder: "JSON",
  read(value) {
    try {
      if (value.trimStart().startsWith("{")) return JSON.parse(value);
    } catch {}
    return read.reject(`a JSON object, as in '{"enable_thinking":false}'`, value);
  },
};

const jinja: Reader<string> = {
  placeholder: "JINJA",
  // chatml is the one built-in name that llama.cpp has Jinja for.
  read: (value) =>
    /\{[{%]|^chatml$/.test(value) ? value : read.reject("Jinja source (or give --chat-template-file)", value),
};

const share = read.decimal(0, 1);

const SAMPLING = {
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
  maxTokens: flag(
    "-n --n-predict --predict $N_PREDICT",
    read.orAuto(read.withWords(read.integer(0), { "-2": undefined })),
    "Most tokens in a reply whose request sets no limit",
  ),
};

const TEMPLATE = {
  source: flag("--chat-template $CHAT_TEMPLATE", jinja, "Replaces the model's own template"),
  file: flag("--chat-template-file $CHAT_TEMPLATE_FILE", read.path(), "The same, from a file"),
  variables: flag("--chat-template-kwargs $CHAT_TEMPLATE_KWARGS", jsonObject, "Variables for the template"),
  reasoning: flag("-rea --reasoning $REASONING", read.onOffAuto, "Whether the model thinks (default: auto)"),
  effort: flag(
    "--reasoning-effort $REASONING_EFFORT",
    read.withWords(read.text("LEVEL"), { default: undefined }),
    "How hard it thinks, where the template asks",
  ),
  budget: flag("--reasoning-budget $THINK_BUDGET", read.orAuto(read.integer(0)), "Most tokens of reasoning"),
  format: flag(
    "--reasoning-format $THINK",
    read.withWords(read.choice(["auto", "none"]), { deepseek: "auto" } as const),
    "none leaves reasoning in the content",
  ),
  stopScope: flag(
    "--stop-scope",
    read.choice(["all", "answer"]),
    "answer ignores stop strings in reasoning and tool calls (default: all)",
  ),
  preserve: flag(
    "--reasoning-preserve !--no-reasoning-preserve $REASONING_PRESERVE",
    read.toggle,
    "Keep earlier turns' reasoning in the prompt, where the template can",
  ),
};

/** The flags that shape replies. `chatSettings` reads them. */
export const CHAT_FLAGS: FlagGroups = {
  "Sampling (a request's own values win; default: the model's)": SAMPLING,
  "Template and reasoning": TEMPLATE,
};

/** The flags, over the model's own sampling defaults, over llama-server's. */
export function chatSettings(flags: Flags, modelSampling: Partial<Sampling> = {}): ChatSettings {
  const file = flags.get(TEMPLATE.file);
  const reasoning = flags.get(TEMPLATE.reasoning) ?? "auto";
  const variables = {
    enable_thinking: reasoning === "auto" ? undefined : reasoning === "on",
    reasoning_effort: flags.get(TEMPLATE.effort),
    preserve_reasoning: flags.get(TEMPLATE.preserve),
  };
  const given = Object.entries(variables).filter(([, value]) => value !== undefined);
  return {
    sampling: sampling(flags, { ...DEFAULT_SAMPLING, ...modelSampling }),
    maxTokens: flags.get(SAMPLING.maxTokens),
    template: file ? readUserText(file) : flags.get(TEMPLATE.source),
    templateArguments: Object.fromEntries([...flags.all(TEMPLATE.variables).flatMap(Object.entries), ...given]),
    reasoningFormat: flags.get(TEMPLATE.format) ?? "auto",
    reasoningBudget: flags.get(TEMPLATE.budget),
    stopScope: flags.get(TEMPLATE.stopScope),
  };
}

function sampling(flags: Flags, base: Sampling): Sampling {
  const value = (key: keyof Omit<Sampling, "seed" | "logitBias" | "ignoreEos">) =>
    flags.get(SAMPLING[key]) ?? base[key];
  return {
    temperature: Math.max(value("temperature"), 0),
    topK: Math.max(value("topK"), 0),
    topP: value("topP"),
    minP: value("minP"),
    typicalP: value("typicalP"),
    repeatPenalty: value("repeatPenalty"),
    presencePenalty: value("presencePenalty"),
    frequencyPenalty: value("frequencyPenalty"),
    repeatLastN: value("repeatLastN"),
    seed: flags.get(SAMPLING.seed),
    logitBias: flags.all(SAMPLING.logitBias),
    ignoreEos: flags.get(SAMPLING.ignoreEos) ?? base.ignoreEos,
  };
}
