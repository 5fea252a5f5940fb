import { type Static, Type } from "@sinclair/typebox";
import type { OutputFormat, ReplyRequest } from "../../chat/types.ts";
import type { Sampling } from "../../inference/generation.ts";
import { invalid } from "../http/errors.ts";
import { AnyObject, oneOf, options } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { refuseUnsupported } from "./unsupported.ts";

const INT32_MAX = 2 ** 31 - 1;
const Probability = Type.Number({ minimum: 0, maximum: 1 });
const Penalty = Type.Number({ minimum: -100, maximum: 100 });
const Bias = Type.Union([Type.Number(), Type.Literal(false)]);
const StopString = Type.String({ maxLength: LIMITS.stopCharacters });

export const TokenId = Type.Integer({ minimum: 0, maximum: INT32_MAX });
/** -1 is no limit. */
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
  temperature: Type.Number({ minimum: 0, maximum: 100 }),
  top_k: Type.Integer({ minimum: -1, maximum: INT32_MAX }),
  top_p: Probability,
  min_p: Probability,
  typical_p: Probability,
  repeat_penalty: Type.Number({ minimum: 0.01, maximum: 100 }),
  repetition_penalty: Type.Number({ minimum: 0.01, maximum: 100 }),
  presence_penalty: Penalty,
  frequency_penalty: Penalty,
  repeat_last_n: Type.Integer({ minimum: -1, maximum: INT32_MAX }),
  seed: Type.Integer(),
  logit_bias: Type.Union([Type.Record(Type.String(), Bias), Type.Array(Type.Tuple([TokenId, Bias]))]),
  ignore_eos: Type.Boolean(),
  stop: Type.Union([StopString, StopStrings]),
  stop_scope: oneOf("all", "answer"),
  max_tokens: TokenLimit,
  max_completion_tokens: TokenLimit,
  n_predict: TokenLimit,
  cache_prompt: Type.Boolean(),
  cache_salt: Type.String(),
  // Other servers give this field words, which say nothing of an order.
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
  const limit = body.max_completion_tokens ?? body.max_tokens ?? body.n_predict;
  return {
    sampling: samplingOf(body),
    format: formatOf(body, format),
    maxTokens: limit === -1 ? undefined : limit,
    stop: [body.stop ?? []].flat().filter((stop) => stop !== ""),
    stopScope: body.stop_scope,
    cachePrompt: body.cache_prompt,
    cacheSalt: body.cache_salt || undefined,
    priority: typeof body.priority === "number" ? body.priority : undefined,
    adapters: body.lora?.length ? body.lora : undefined,
  };
}

function samplingOf(body: Common): Partial<Sampling> {
  const sampling: Partial<Sampling> = {
    temperature: body.temperature,
    topK: body.top_k === -1 ? 0 : body.top_k,
    topP: body.top_p,
    minP: body.min_p,
    typicalP: body.typical_p,
    repeatPenalty: body.repeat_penalty ?? body.repetition_penalty,
    presencePenalty: body.presence_penalty,
    frequencyPenalty: body.frequency_penalty,
    repeatLastN: body.repeat_last_n,
    seed: body.seed === undefined || body.seed === -1 ? undefined : body.seed >>> 0,
    logitBias: body.logit_bias && biasesOf(body.logit_bias),
    ignoreEos: body.ignore_eos,
  };
  // An undefined field would hide the server's default when spread over it.
  return Object.fromEntries(Object.entries(sampling).filter(([, value]) => value !== undefined));
}

function biasesOf(biases: NonNullable<Common["logit_bias"]>): Sampling["logitBias"] {
  return (Array.isArray(biases) ? biases : Object.entries(biases)).map(([token, bias]) => {
    if (!/^\d{1,9}$/.test(`${token}`)) throw invalid("logit_bias", "takes token ids: get them from /tokenize");
    return [Number(token), bias === false ? -Infinity : Math.max(-1e9, Math.min(bias, 1e9))];
  });
}

function formatOf({ grammar, json_schema: schema }: Common, own?: OutputFormat): OutputFormat | undefined {
  if (grammar && (schema || own)) throw invalid("grammar", "cannot be combined with a JSON format: send only one");
  if (schema && own?.kind === "json" && own.schema) throw invalid("json_schema", "is a second schema: send only one");
  if (grammar) return { kind: "grammar", gbnf: grammar };
  return schema ? { kind: "json", schema } : own;
}
