// Makes the reply of an engine with a profile what OpenAI's would be. It ends the text at the stop strings that the
// engine does not know, numbers its tool calls, corrects its finish reason, and writes its JSON anew.
import { text } from "node:stream/consumers";
import { isObject, type JsonObject } from "../../common/support/json.ts";
import { StopStrings } from "../chat/reply/stop-strings.ts";
import type { EngineRequest } from "./engine-request.ts";
import { eventData, parsed, parsedEvent } from "./event-json.ts";
import { refusalOf } from "./refusal.ts";
import type { Upstream } from "./spec.ts";

/** Throws a `RequestError` for an error of the engine, under whatever status it came. `name` is the model's. */
export async function engineReply(name: string, upstream: Upstream, request: EngineRequest): Promise<Upstream> {
  const { status, headers, body } = upstream;
  const repair = new Repair(request);
  if (status === 200 && headers.get("content-type")?.includes("text/event-stream")) {
    return { status, headers, body: framed(repairedEvents(eventData(body), repair)) };
  }
  const whole = await text(body);
  const reply = parsed(whole);
  if (status !== 200 || !isObject(reply) || reply.error) throw refusalOf(name, status, whole);
  const repaired = JSON.stringify(repair.whole(reply));
  // ZINC answers a text completion in one piece, even if a stream was asked for.
  return request.body.stream
    ? { status, headers: new Headers({ "content-type": "text/event-stream" }), body: framed([repaired, "[DONE]"]) }
    : { status, headers, body: new Blob([repaired]).stream() };
}

async function* framed(events: Iterable<string> | AsyncIterable<string>): AsyncGenerator<Uint8Array> {
  for await (const data of events) yield Buffer.from(`data: ${data}\n\n`);
}

async function* repairedEvents(events: AsyncIterable<string>, repair: Repair): AsyncGenerator<string> {
  for await (const data of events) {
    if (data === "[DONE]") break;
    const chunk = parsedEvent(data);
    // What is no chunk, or is an error, is left to those who check every outside server's stream.
    const repaired = isObject(chunk) && !chunk.error ? repair.chunk(chunk) : (chunk ?? data);
    if (repaired) yield JSON.stringify(repaired);
    // Leaving the loop closes the connection, which stops the engine.
    if (repair.stop !== undefined) break;
  }
  const last = repair.lastChunk();
  if (last) yield* [JSON.stringify(last), "[DONE]"];
}

/** The state of one reply, which has one choice. A stream's finish reason and usage are held back for its last chunk. */
class Repair {
  /** The stop string that has ended the reply. */
  stop?: string;
  private readonly stops: StopStrings;
  private readonly callIds = new Set<unknown>();
  private envelope: JsonObject = {};
  private hasBegun = false;
  private reason?: unknown;
  private usage?: JsonObject;

  constructor(private readonly request: EngineRequest) {
    this.stops = new StopStrings(request.stops);
  }

  whole(reply: JsonObject): JsonObject {
    const choice = this.read(reply);
    if (!choice) return reply;
    const { message, text } = choice;
    const cut = (content: unknown) => (typeof content === "string" ? this.scan(content) + this.stops.flush() : content);
    const said = isObject(message)
      ? { message: { ...message, content: cut(message.content), tool_calls: this.calls(message.tool_calls) } }
      : { text: cut(text) };
    return { ...reply, choices: [{ ...choice, ...said, ...this.ending() }] };
  }

  chunk(chunk: JsonObject): JsonObject | undefined {
    const choice = this.read(chunk);
    if (!choice) return undefined;
    const { delta, text } = choice;
    const cut = (content: unknown) => (typeof content === "string" ? this.scan(content) : undefined);
    const said = isObject(delta)
      ? {
          delta: { role: this.role(), ...delta, content: cut(delta.content), tool_calls: this.calls(delta.tool_calls) },
        }
      : { text: cut(text) };
    return { ...this.envelope, choices: [{ ...choice, ...said, finish_reason: null }] };
  }

  /** Gives nothing for a stream that has broken off. ryzenai-server may end a whole one with its usage alone. */
  lastChunk(): JsonObject | undefined {
    if (!this.reason && !this.usage && this.stop === undefined) return undefined;
    const rest = this.stops.flush();
    const said = "messages" in this.request.body ? { delta: rest ? { content: rest } : {} } : { text: rest };
    return { ...this.envelope, choices: [{ index: 0, ...said, ...this.ending() }], usage: this.usage };
  }

  private read({ choices, usage, ...envelope }: JsonObject): JsonObject | undefined {
    const [choice] = Array.isArray(choices) ? choices.filter(isObject) : [];
    this.envelope = { ...this.envelope, ...envelope };
    if (isObject(usage)) this.usage = withCachedTokens(usage);
    this.reason = choice?.finish_reason || this.reason;
    return choice;
  }

  /** OpenAI's client needs the role in a stream's first chunk, and ryzenai-server never sends it. */
  private role(): string | undefined {
    const role = this.hasBegun ? undefined : "assistant";
    this.hasBegun = true;
    return role;
  }

  private scan(piece: string): string {
    const { text, stop } = this.stops.push(piece);
    this.stop = stop;
    return text;
  }

  /** ryzenai-server gives every call of a reply the same index and id. A call starts where a name is given. */
  private calls(parts: unknown): JsonObject[] | undefined {
    if (!Array.isArray(parts) || this.stop !== undefined) return undefined;
    const kept = parts.filter(isObject).flatMap((part) => {
      const starts = isObject(part.function) && Boolean(part.function.name);
      const id = starts && (!part.id || this.callIds.has(part.id)) ? `call_${crypto.randomUUID()}` : part.id;
      if (starts) this.callIds.add(id);
      return this.callIds.size <= this.request.mostCalls ? [{ ...part, id, index: this.callIds.size - 1 }] : [];
    });
    return kept.length > 0 ? kept : undefined;
  }

  /** FastFlowLM and ryzenai-server say `stop` of a reply that their limit has cut. `stop_reason` is vLLM's field. */
  private ending(): JsonObject {
    const { reason, stop, usage, request } = this;
    if (stop !== undefined) return { finish_reason: "stop", stop_reason: stop };
    if (reason && reason !== "stop") return { finish_reason: reason === "cancel" ? "abort" : reason };
    const isCut = Number(usage?.completion_tokens) >= Number(request.body.max_tokens);
    return { finish_reason: isCut ? "length" : this.callIds.size > 0 ? "tool_calls" : "stop" };
  }
}

/** FastFlowLM leaves the cached part out of `prompt_tokens`. Its streams say how many tokens its context holds. */
function withCachedTokens(usage: JsonObject): JsonObject {
  const total = Number(usage.active_kv_tokens);
  const cached = total - Number(usage.prompt_tokens) - Number(usage.completion_tokens);
  if (!(cached > 0)) return usage;
  const prompt_tokens = Number(usage.prompt_tokens) + cached;
  return { ...usage, prompt_tokens, total_tokens: total, prompt_tokens_details: { cached_tokens: cached } };
}
