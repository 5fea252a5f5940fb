// The engines with a profile skip every field that they do not know, and answer 200 all the same. So each request is
// rewritten in the engine's own terms, and one that asks for what the engine lacks is refused.
import { RequestError } from "../../common/support/errors.ts";
import { isObject, type JsonObject } from "../../common/support/json.ts";

/** What an engine makes of a request, as its source says. */
export interface EngineApi {
  /** Those of the `DEMANDS` that it meets, with `stop` and the types of a message's parts other than text. */
  reads: string[];
  /** Its own names for llama-server's fields. */
  renames?: Record<string, string>;
  /** The fields that turn thinking off and on, and its name for each `reasoning_effort`. Absent if it has no switch. */
  thinking?: { off: JsonObject; on: JsonObject; efforts?: Record<string, string> };
  /** Sent unless the request has them. They replace a short limit, or the values that the last client left behind. */
  defaults: JsonObject;
  /** Further defaults for the models whose tags start with each key. */
  defaultsByModel?: Record<string, JsonObject>;
}

/** A request as the engine gets it, and what is left for us to do to the reply. */
export interface EngineRequest {
  body: JsonObject;
  stops: string[];
  mostCalls: number;
}

/** The fields that change a reply, each with the values that ask for nothing. */
const DEMANDS: Record<string, unknown[]> = {
  response_format: [{ type: "text" }],
  grammar: [""],
  json_schema: [],
  tools: [[]],
  tool_choice: ["auto"],
  chat_template_kwargs: [{}],
  n: [1],
  logprobs: [false],
  logit_bias: [{}, []],
  echo: [false],
  suffix: [""],
  ignore_eos: [false],
  seed: [-1],
  top_k: [0, -1],
  min_p: [0],
  typical_p: [1],
  top_n_sigma: [-1, 0],
  repeat_penalty: [1],
  presence_penalty: [0],
  frequency_penalty: [0],
  dry_multiplier: [0],
  xtc_probability: [0],
  dynatemp_range: [0],
  mirostat: [0],
};

/** `title` names the engine in a refusal. */
export function engineRequest(given: JsonObject, api: EngineApi, title: string): EngineRequest {
  const lacks = (what: string, field = what) =>
    new RequestError("invalid", `${title} does not support ${what}: leave it out, or use another engine`, field);
  // These engines' parsers fail on a null, which to clients means a field that is not set.
  const set = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== null && value !== undefined));
  const { wish, others } = splitThinking(set);
  const { max_tokens, max_completion_tokens, n_predict, stop, ...body } = others;
  if (body.tool_choice === "none") for (const field of ["tools", "tool_choice"]) delete body[field];

  for (const [field, neutral] of Object.entries(DEMANDS)) {
    if (!(field in body) || api.reads.includes(field)) continue;
    if (!neutral.some((value) => Bun.deepEquals(value, body[field]))) throw lacks(field);
    delete body[field];
  }
  if (Array.isArray(body.messages)) body.messages = body.messages.map((each) => plainMessage(each, api, lacks));
  const limit = max_completion_tokens ?? max_tokens ?? n_predict;
  if (limit === 0) throw lacks("a limit of 0 tokens", "max_tokens");
  const stops = [stop ?? []].flat();
  if (!stops.every((each) => typeof each === "string")) throw new RequestError("invalid", "stop must be text", "stop");
  const stopsItself = api.reads.includes("stop");
  const [, ownDefaults] =
    Object.entries(api.defaultsByModel ?? {}).find(([tag]) => `${body.model}`.startsWith(tag)) ?? [];
  return {
    body: {
      ...api.defaults,
      ...ownDefaults,
      ...Object.fromEntries(Object.entries(body).map(([field, value]) => [renamed(field, api), value])),
      ...thinkingFields(wish, api, lacks),
      ...(limit !== undefined && limit !== -1 && { max_tokens: limit }),
      ...(stopsItself && stops.length > 0 && { stop: stops }),
    },
    stops: stopsItself ? [] : stops,
    mostCalls: body.parallel_tool_calls === false ? 1 : Infinity,
  };
}

type Lacks = (what: string, field: string) => RequestError;

interface ThinkingWish {
  enabled?: unknown;
  effort?: unknown;
}

function renamed(field: string, { renames = {} }: EngineApi): string {
  return (Object.hasOwn(renames, field) && renames[field]) || field;
}

/** Takes out every spelling of the thinking switch that clients and these engines have. */
function splitThinking(body: JsonObject): { wish: ThinkingWish; others: JsonObject } {
  const { enable_thinking, think, thinking, reasoning_effort, chat_template_kwargs, ...others } = body;
  const {
    enable_thinking: inTemplate,
    reasoning_effort: templateEffort,
    ...more
  } = isObject(chat_template_kwargs) ? chat_template_kwargs : {};
  const enabled =
    inTemplate ?? enable_thinking ?? think ?? (isObject(thinking) ? thinking.type !== "disabled" : thinking);
  return {
    wish: { enabled, effort: reasoning_effort ?? templateEffort },
    others: { ...others, chat_template_kwargs: more },
  };
}

function thinkingFields({ enabled, effort }: ThinkingWish, { thinking }: EngineApi, lacks: Lacks): JsonObject {
  if (!thinking) return {};
  if (enabled === false || effort === "none") return thinking.off;
  if (effort === undefined) return enabled ? thinking.on : {};
  if (!thinking.efforts) return thinking.on;
  if (!Object.hasOwn(thinking.efforts, `${effort}`)) throw lacks(`the reasoning_effort ${effort}`, "reasoning_effort");
  return { ...thinking.on, reasoning_effort: thinking.efforts[`${effort}`] };
}

/** A message whose text is one string, since ZINC takes nothing else. None of the engines knows the developer's role. */
function plainMessage(message: unknown, { reads }: EngineApi, lacks: Lacks): unknown {
  if (!isObject(message)) return message;
  const role = message.role === "developer" ? "system" : message.role;
  if (!Array.isArray(message.content)) return { ...message, role, content: message.content ?? "" };
  const parts = message.content.filter(isObject);
  const media = parts.filter(({ type }) => type !== "text");
  const unread = media.find(({ type }) => !reads.includes(`${type}`));
  if (unread) throw lacks(`a message's ${unread.type} part`, "messages");
  return { ...message, role, content: media.length > 0 ? parts : parts.map(({ text }) => text).join("\n") };
}
