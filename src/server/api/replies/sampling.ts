import { type Static, Type } from "@sinclair/typebox";
import type { Sampling } from "../../../common/inference/generation.ts";
import { type SamplerName, samplerOrder } from "../../../common/inference/sampler-names.ts";
import { NUMERIC_SAMPLING } from "../../../common/inference/sampling-fields.ts";
import { messageOf } from "../../../common/support/errors.ts";
import type { OutputFormat, ReplyRequest } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { AnyObject, oneOf, options } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { refuseUnsupported } from "./unsupported.ts";

const INT32_MAX = 2 ** 31 - 1;
const Probability = Type.Number({ minimum: 0, maximum: 1 });
const Penalty = Type.Number({ minimum: -100, maximum: 100 });
const Strength = Type.Number({ minimum: 0, maximum: 100 });
const Count = Type.Integer({ minimum: 0, maximum: INT32_MAX });
/** A number of tokens, where -1 means all of them. */
const Span = Type.Integer({ minimum: -1, maximum: INT32_MAX });
const Bias = Type.Union([Type.Number(), Type.Literal(false)]);
const StopString = Type.String({ maxLength: LIMITS.stopCharacters });

export const TokenId = Type.Integer({ minimum: 0, maximum: INT32_MAX });
/** A limit on tokens, where -1 means none. */
export const TokenLimit = Type.Integer({ minimum: -1 });
export const StopStrings = Type.Array(StopString, { maxItems: LIMITS.stopStrings });
export const Alternatives = Type.Integer({ minimum: 0, maximum: LIMITS.topLogprobs });
export const Copies = Type.Integer({ minimum: 1, maximum: LIMITS.choices });
export const AdapterChoice = Type.Array(
  Type.Object({ id: Type.Integer({ minimum: 0 }), scale: Type.Number({ minimum: -1000, maximum: 1000 }) }),
);

const Common = options({
  model: Type.String(),
  stream: Type.Boolean(),
  temperature: Strength,
  top_k: Span,
  top_p: Probability,
  min_p: Probability,
  typical_p: Probability,
  repeat_penalty: Type.Number({ minimum: 0.01, maximum: 100 }),
  repetition_penalty: Type.Number({ minimum: 0.01, maximum: 100 }),
  presence_penalty: Penalty,
  frequency_penalty: Penalty,
  repeat_last_n: Span,
  samplers: Type.Union([Type.String(), Type.Array(Type.String())]),
  min_keep: Count,
  top_n_sigma: Penalty,
  xtc_probability: Probability,
  xtc_threshold: Probability,
  dynatemp_range: Penalty,
  dynatemp_exponent: Strength,
  dry_multiplier: Strength,
  dry_base: Strength,
  dry_allowed_length: Count,
  dry_penalty_last_n: Span,
  dry_sequence_breakers: StopStrings,
  mirostat: Type.Integer({ minimum: 0, maximum: 2 }),
  mirostat_tau: Strength,
  mirostat_eta: Strength,
  seed: Type.Integer(),
  logit_bias: Type.Union([
    Type.Record(Type.String(), Bias),
    Type.Array(Type.Tuple([Type.Union([TokenId, Type.String()]), Bias])),
  ]),
  ignore_eos: Type.Boolean(),
  stop: Type.Union([StopString, StopStrings]),
  stop_scope: oneOf("all", "answer"),
  max_tokens: TokenLimit,
  max_completion_tokens: TokenLimit,
  n_predict: TokenLimit,
  n_indent: Count,
  t_max_predict_ms: Type.Number(),
  n_keep: Span,
  n_discard: Count,
  cache_prompt: Type.Boolean(),
  cache_salt: Type.String(),
  // Other servers take words in this field. Those are accepted and ignored.
  priority: Type.Union([Type.Number(), Type.String()]),
  lora: AdapterChoice,
  grammar: Type.String({ maxLength: LIMITS.grammarCharacters }),
  json_schema: AnyObject,
});
type Common = Static<typeof Common>;

/** The fields that every generating route takes, as llama-server spells them. */
export const COMMON_FIELDS = Common.properties;

/** All of a request but its input. `format` is what the dialect's own field asks for. */
export function commonRequest(body: Common, format?: OutputFormat): Omit<ReplyRequest, "input"> {
  refuseUnsupported(body);
  const { tokens, texts } = biasesOf(body.logit_bias);
  const limit = body.max_completion_tokens ?? body.max_tokens ?? body.n_predict;
  return {
    sampling: samplingOf(body, body.logit_bias && tokens),
    textBias: texts.length > 0 ? texts : undefined,
    format: formatOf(body, format),
    maxTokens: limit === -1 ? undefined : limit,
    lineLimits: lineLimitsOf(body),
    shift: body.n_keep || body.n_discard ? defined({ keep: body.n_keep, discard: body.n_discard }) : undefined,
    stop: [body.stop ?? []].flat().filter((stop) => stop !== ""),
    stopScope: body.stop_scope,
    cachePrompt: body.cache_prompt,
    cacheSalt: body.cache_salt || undefined,
    priority: typeof body.priority === "number" ? body.priority : undefined,
    adapters: body.lora?.length ? body.lora : undefined,
  };
}

function samplingOf(body: Common, logitBias?: Sampling["logitBias"]): Partial<Sampling> {
  return defined({
    ...Object.fromEntries(NUMERIC_SAMPLING.map(([key, name]) => [key, body[name]])),
    topK: body.top_k === -1 ? 0 : body.top_k,
    repeatPenalty: body.repeat_penalty ?? body.repetition_penalty,
    seed: body.seed === undefined || body.seed === -1 ? undefined : body.seed >>> 0,
    logitBias,
    ignoreEos: body.ignore_eos,
    order: orderOf(body),
    dryBreakers: body.dry_sequence_breakers,
  });
}

/** Drops the undefined fields, which would overwrite the server's defaults when spread over them. */
function defined<Fields extends object>(fields: Fields): Partial<Fields> {
  const kept: Partial<Fields> = {};
  for (const key in fields) if (fields[key] !== undefined) kept[key] = fields[key];
  return kept;
}

function orderOf({ samplers }: Common): SamplerName[] | undefined {
  try {
    return samplers === undefined ? undefined : samplerOrder(samplers);
  } catch (error) {
    throw invalid("samplers", messageOf(error));
  }
}

function biasesOf(biases: Common["logit_bias"] = []) {
  const [tokens, texts]: [[number, number][], [string, number][]] = [[], []];
  for (const [key, given] of Array.isArray(biases) ? biases : Object.entries(biases)) {
    const bias = given === false ? -Infinity : Math.max(-1e9, Math.min(given, 1e9));
    // An object's keys are always strings, so in an object a key made of digits is taken as a token id.
    if (typeof key === "number" || (!Array.isArray(biases) && /^-?\d+$/.test(key))) tokens.push([Number(key), bias]);
    else texts.push([key, bias]);
  }
  if (texts.length > LIMITS.biasedTexts || texts.some(([text]) => text.length > LIMITS.stopCharacters)) {
    throw invalid("logit_bias", `may hold ${LIMITS.biasedTexts} texts of ${LIMITS.stopCharacters} characters`);
  }
  return { tokens, texts };
}

function lineLimitsOf({ n_indent: indent, t_max_predict_ms: time = 0 }: Common): ReplyRequest["lineLimits"] {
  return indent || time > 0 ? { indent, milliseconds: time > 0 ? time : undefined } : undefined;
}

function formatOf({ grammar, json_schema: schema }: Common, own?: OutputFormat): OutputFormat | undefined {
  if (grammar && (schema || own)) throw invalid("grammar", "cannot be combined with a JSON format: send only one");
  if (schema && own?.kind === "json" && own.schema) throw invalid("json_schema", "is a second schema: send only one");
  if (grammar) return { kind: "grammar", gbnf: grammar };
  return schema ? { kind: "json", schema } : own;
}
