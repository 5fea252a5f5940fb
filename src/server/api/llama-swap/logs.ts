import { type LogEntry, watchLog } from "../../../common/support/log.ts";
import { type Endpoint, type Exchange, get } from "../http/endpoint.ts";
import { EventStream } from "../http/event-stream.ts";
import { modelInPath } from "../status/models.ts";

const KEPT_CHARACTERS = 200_000;

const PLAIN = { "content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff" };

/** Our log and the outside servers' output, from now until `stopped`. */
export function logEndpoints(stopped: AbortSignal): Endpoint[] {
  const history: LogEntry[] = [];
  let characters = 0;
  watchLog(stopped, (entry) => {
    history.push(entry);
    characters += entry.text.length;
    while (characters > KEPT_CHARACTERS) characters -= history.shift()?.text.length ?? 0;
  });
  const textOf = (entries: LogEntry[]) => entries.map(({ text }) => text).join("");

  function follow(exchange: Exchange): Response {
    const wanted = filterOf(exchange);
    // For HEAD, Elysia would read the endless body to learn its length.
    if (exchange.request.method === "HEAD") return new Response(null, { headers: PLAIN });
    const stream = new EventStream();
    if (!exchange.query.has("no-history")) stream.write(textOf(history.filter(wanted)));
    watchLog(exchange.signal, (entry) => {
      if (stream.overflowing) stream.close("");
      else if (wanted(entry)) stream.write(entry.text);
    });
    const left = new Promise((resolve) => exchange.signal.addEventListener("abort", resolve));
    exchange.extend(left.then(() => stream.close("")));
    return new Response(stream.response.body, { headers: { ...PLAIN, "x-accel-buffering": "no" } });
  }

  return [
    get(["/logs"], "The latest of the log", () => new Response(textOf(history), { headers: PLAIN })),
    get(["/logs/stream", "/logs/stream/*"], "The log as it grows", follow),
  ];
}

function filterOf(exchange: Exchange): (entry: LogEntry) => boolean {
  const source = exchange.params["*"];
  if (!source) return () => true;
  if (source === "proxy") return ({ model }) => model === undefined;
  if (source === "upstream") return ({ model }) => model !== undefined;
  const { name } = modelInPath(exchange);
  return ({ model }) => model === name;
}
