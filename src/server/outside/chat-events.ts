import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { createParser } from "eventsource-parser";
import type { Finish, ReplyEvent } from "../chat/types.ts";
import { parsedEvent } from "./event-json.ts";
import { failureIn, ReplyEnd } from "./reply-end.ts";
import type { OutsideServer, Upstream } from "./server.ts";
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
const Chunk = Type.Object({ choices: maybe(Type.Array(Type.Object({ delta: maybe(Delta), finish_reason: Text }))) });

/** An outside server's stream of chat completion chunks, as our own events. */
export async function* chatEvents(
  server: OutsideServer,
  { body }: Upstream,
  meter: UsageMeter,
): AsyncGenerator<ReplyEvent> {
  const calls = new Calls();
  const end = new ReplyEnd();
  let reason: string | null | undefined;
  for await (const data of eventData(body, meter)) {
    if (data === "[DONE]") {
      end.readDone();
      break;
    }
    const chunk = parsedEvent(data);
    if (!Value.Check(Chunk, chunk)) throw server.garbled("an event that is not a chat completion chunk");
    const failure = failureIn(chunk);
    if (failure) throw server.garbled(failure);
    end.read(chunk);
    const { delta, finish_reason } = chunk.choices?.[0] ?? {};
    reason ||= finish_reason;
    const reasoning = delta?.reasoning_content || delta?.reasoning;
    if (delta) yield { type: "tokens", tokens: [] };
    if (reasoning) yield { type: "reasoning", text: reasoning };
    if (delta?.content) yield { type: "content", text: delta.content };
    for (const call of delta?.tool_calls ?? []) yield* calls.read(call);
  }
  if (end.fault) throw server.garbled(end.fault);
  // Our events have no finish reason for this, and any other reason would present the reply as complete.
  if (reason === "content_filter") throw server.garbled("a reply that its content filter has cut off");
  const finish: Finish = { reason: reason === "length" ? reason : calls.count > 0 ? "tool_calls" : "end" };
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

async function* eventData(body: Upstream["body"], meter: UsageMeter): AsyncGenerator<string> {
  const ready: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => ready.push(data) });
  const decoder = new TextDecoder();
  for await (const bytes of body) {
    const text = decoder.decode(bytes, { stream: true });
    meter.add(text);
    parser.feed(text);
    yield* ready.splice(0);
  }
}
