import { text } from "node:stream/consumers";
import { RequestError } from "../../../common/support/errors.ts";
import { OUTSIDE_ROUTE } from "../../outside/chat.ts";
import { parsed } from "../../outside/event-json.ts";
import { checkedReply, faultOfWhole } from "../../outside/reply-end.ts";
import type { OutsideServer } from "../../outside/server.ts";
import type { Upstream } from "../../outside/spec.ts";
import { UsageMeter } from "../../outside/usage.ts";
import type { Exchange } from "../http/endpoint.ts";
import { asRequestError } from "../http/errors.ts";
import { dataFrame, namedFrame } from "../http/event-stream.ts";
import { openaiError } from "../openai/errors.ts";
import { ReadAhead } from "./read-ahead.ts";

/** These headers describe the connection to the outside server, or are set by us. */
const NOT_PASSED_ON =
  /^(connection|keep-alive|transfer-encoding|content-(length|encoding)|date|vary|access-control-.*)$/;

const EVENT_START = /^\s*($|:|data|event|id|retry)/;

const DATA_LINE = /^data: ?\{/gm;

/** The routes whose streams say when they have finished, here or under `/upstream`. */
const REPLY_ROUTE = /\/(completions?|infill|messages|responses)\/?$/;

/** `json` is a route whose reply is JSON or a stream of events, so that anything else is the server's fault. */
type Expected = "json" | "anything";

/** Has a model's outside server answer. A stream is passed on as it comes, and holds the model until the server ends it. */
export async function forward(
  exchange: Exchange,
  model: string | undefined,
  expected: Expected,
  send: (server: OutsideServer) => Promise<Upstream>,
): Promise<Response> {
  const { request, service, signal, logged } = exchange;
  logged.list();
  const done = Promise.withResolvers<void>();
  const fail = (error: unknown) => {
    if (signal.aborted) logged.end("cancelled");
    else logged.fail(error);
    done.resolve();
  };
  try {
    const lease = await service.acquire(model, signal);
    exchange.extend(done.promise.then(lease.release));
    const server = lease.model.proxy;
    if (!server) throw new RequestError("invalid", `${lease.name} does not offer ${exchange.path}`, "model");
    logged.use(lease.name);
    logged.route(OUTSIDE_ROUTE);
    const meter = new UsageMeter(service.metrics, exchange.arrivedAt);
    const upstream = await send(server);
    const finish = () => {
      logged.observe({ type: "finish", finish: { reason: "end" }, usage: meter.end() }, 0);
      if (upstream.status < 400) logged.end("done");
      else logged.fail(new RequestError(upstream.status < 500 ? "invalid" : "unavailable", "it was refused"));
      done.resolve();
    };
    const init = {
      status: upstream.status,
      headers: [...upstream.headers].filter(([name]) => !NOT_PASSED_ON.test(name)),
    };
    const isEvents = upstream.headers.get("content-type")?.includes("text/event-stream") === true;

    if (expected === "json" && !isEvents) {
      const whole = await text(upstream.body);
      const fault = upstream.status < 300 && faultOfWhole(parsed(whole));
      if (fault) throw server.garbled(fault);
      meter.add(whole);
      finish();
      return new Response(whole, init);
    }
    if ([204, 205, 304].includes(upstream.status)) {
      finish();
      return new Response(null, init);
    }

    const route = request.method === "POST" ? REPLY_ROUTE.exec(new URL(request.url).pathname)?.[1] : undefined;
    const mayHoldCounts = request.method === "POST" && upstream.headers.get("content-type")?.includes("json");
    const stream = new ReadAhead();
    const pass = async () => {
      const pieces = isEvents ? eventsOf(server, upstream.body, meter) : upstream.body;
      for await (const bytes of isEvents && route && upstream.status < 300 ? checkedReply(server, pieces) : pieces) {
        if (mayHoldCounts) meter.add(latin1(bytes));
        logged.relay(isEvents && route ? (latin1(bytes).match(DATA_LINE)?.length ?? 0) : 0);
        await stream.write(bytes);
      }
      finish();
      stream.close();
    };
    pass().catch((error) => {
      fail(error);
      if (isEvents) stream.close(errorFrames(asRequestError(error), route));
      else stream.abort(error);
    });
    // The model is free at once, even while the stream still waits for a client that has left.
    signal.addEventListener("abort", () => fail(signal.reason));
    return new Response(stream.body, init);
  } catch (error) {
    fail(error);
    throw error;
  }
}

async function* eventsOf(server: OutsideServer, body: Upstream["body"], meter: UsageMeter): AsyncGenerator<Uint8Array> {
  let first = true;
  for await (const bytes of body) {
    const piece = latin1(bytes);
    if (first && !EVENT_START.test(piece)) throw server.garbled("a stream that holds no events");
    first = false;
    meter.add(piece);
    yield bytes;
  }
}

/** Field names and numbers are ASCII, so a piece that ends inside a character needs no care. */
function latin1(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString("latin1");
}

/**
 * The frames that end a failed stream. They open with a blank line, in case the server stopped in the middle of an
 * event.
 */
function errorFrames(error: RequestError, route?: string): string {
  const shaped = openaiError(error);
  if (route !== "messages" && route !== "responses") return `\n\n${dataFrame(shaped)}data: [DONE]\n\n`;
  // Anthropic's clients read `error`, and those of the Responses API the fields beside it.
  return `\n\n${namedFrame({ ...shaped.error, ...shaped, type: "error" })}`;
}
