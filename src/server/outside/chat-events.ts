import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import type { Finish, ReplyEvent } from "../chat/types.ts";
import { eventData, parsedEvent } from "./event-json.ts";
import { failureIn, ReplyEnd } from "./reply-end.ts";
import type { OutsideServer } from "./server.ts";
import type { Upstream } from "./spec.ts";
import type { UsageMeter } from "./usage.ts";

const maybe = <Schema extends TSchema>(schema: Schema) => Type.Optional(Type.Union([schema, Type.Null()]));
const Text = maybe(Type.String());

const Call = Type.Object({
  index: maybe(Type.Integer()),
  id: Text,
  function: maybe(Type.Object({ name: Text, arguments: Text })),
});
const Delta = Type.Object({
  content: Text,
  reasoning_content: Text,
  reasoning: Text,
  tool_calls: maybe(Type.Array(Call)),
});
const Choice = Type.Object({ delta: maybe(Delta), finish_reason: Text, stop_reason: Type.Optional(Type.Unknown()) });
const Chunk = Type.Object({ choices: maybe(Type.Array(Choice)) });

/** An outside server's stream of chat completion chunks, as our own events. */
export async function* chatEvents(
  server: OutsideServer,
  { body }: Upstream,
  meter: UsageMeter,
): AsyncGenerator<ReplyEvent> {
  const calls = new Calls();
  const end = new ReplyEnd();
  let reason: string | null | undefined;
  let stop: unknown;
  for await (const data of eventData(body, (text) => meter.add(text))) {
    if (data === "[DONE]") {
      end.readDone();
      break;
    }
    const chunk = parsedEvent(data);
    if (!Value.Check(Chunk, chunk)) throw server.garbled("an event that is not a chat completion chunk");
    const failure = failureIn(chunk);
    if (failure) throw server.garbled(failure);
    end.read(chunk);
    const { delta, finish_reason, stop_reason } = chunk.choices?.[0] ?? {};
    reason ||= finish_reason;
    stop ??= stop_reason;
    const reasoning = delta?.reasoning_content || delta?.reasoning;
    if (delta) yield { type: "tokens", tokens: [] };
    if (reasoning) yield { type: "reasoning", text: reasoning };
    if (delta?.content) yield { type: "content", text: delta.content };
    for (const call of delta?.tool_calls ?? []) yield* calls.read(call);
  }
  if (end.fault) throw server.garbled(end.fault);
  // Our events have no finish reason for this, and any other reason would present the reply as complete.
  if (reason === "content_filter") throw server.garbled("a reply that its content filter has cut off");
  const finish: Finish =
    typeof stop === "string"
      ? { reason: "stop_string", stop }
      : { reason: reason === "length" ? reason : calls.count > 0 ? "tool_calls" : "end" };
  yield { type: "finish", finish, usage: meter.end() };
}

/** Numbers the calls itself, since some servers give each the index 0, or none. */
class Calls {
  count = 0;
  private readonly byIndex = new Map<number, { index: number; id: string }>();

  *read({ index, id, function: part }: Static<typeof Call>): Generator<ReplyEvent> {
    let call = this.byIndex.get(index ?? 0);
    if (!call || (id && part?.name && id !== call.id)) {
      call = { index: this.count++, id: id || `call_${crypto.randomUUID().replaceAll("-", "")}` };
      this.byIndex.set(index ?? 0, call);
      yield { type: "tool_call", ...call, name: part?.name ?? "" };
    }
    if (part?.arguments) yield { type: "tool_arguments", index: call.index, text: part.arguments };
  }
}
