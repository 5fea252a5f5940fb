import { text } from "node:stream/consumers";
import { OUTSIDE_ROUTE } from "../../outside/chat.ts";
import { parsed } from "../../outside/chat-events.ts";
import type { OutsideServer, Upstream } from "../../outside/server.ts";
import { UsageMeter } from "../../outside/usage.ts";
import { RequestError } from "../../support/errors.ts";
import type { Exchange } from "../http/endpoint.ts";
import { asRequestError } from "../http/errors.ts";
import { dataFrame } from "../http/event-stream.ts";
import { openaiError } from "../openai/errors.ts";

/** They describe one connection, or are ours to decide. */
const NOT_PASSED_ON =
  /^(connection|keep-alive|transfer-encoding|content-(length|encoding)|date|vary|access-control-.*)$/;

const EVENT_START = /^\s*($|:|data|event|id|retry)/;

/** `json` is a route whose reply is JSON or a stream of events, so that anything else is the server's fault. */
type Expected = "json" | "anything";

/** Has a model's outside server answer. A stream is passed on as it comes, and holds the model until it ends. */
export async function forward(
  exchange: Exchange,
  model: string | undefined,
  expected: Expected,
  send: (server: OutsideServer) => Promise<Upstream>,
): Promise<Response> {
  const { service, signal, logged } = exchange;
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
    const server = lease.outside;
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
      if (upstream.status < 300 && parsed(whole) === undefined) throw server.garbled("a reply that is not JSON");
      meter.add(whole);
      finish();
      return new Response(whole, init);
    }

    async function* passing(): AsyncGenerator<Uint8Array | string> {
      let first = true;
      try {
        for await (const bytes of upstream.body) {
          const piece = isEvents ? Buffer.from(bytes).toString("latin1") : "";
          if (first && !EVENT_START.test(piece)) throw server?.garbled("a stream that holds no events");
          first = false;
          yield bytes;
          meter.add(piece);
          logged.observe({ type: "tokens", tokens: [] }, 0);
        }
        finish();
      } catch (error) {
        fail(error);
        if (!isEvents) throw error;
        yield `\n\n${dataFrame(openaiError(asRequestError(error)))}data: [DONE]\n\n`;
      }
    }
    // A client that leaves while the stream waits for it is never read from again.
    signal.addEventListener("abort", () => fail(signal.reason));
    if ([204, 205, 304].includes(upstream.status)) {
      finish();
      return new Response(null, init);
    }
    return new Response(streamOf(passing()), init);
  } catch (error) {
    fail(error);
    throw error;
  }
}

function streamOf(pieces: AsyncGenerator<Uint8Array | string>): ReadableStream<Uint8Array> {
  return new ReadableStream({
    async pull(controller) {
      const { value, done } = await pieces.next();
      if (done) controller.close();
      else controller.enqueue(typeof value === "string" ? Buffer.from(value) : value);
    },
  });
}
