// A test double of an outside server: double.ts --port PORT [any other arguments]
//
// A reply says what the double was sent and how it was started. The last message can ask for a fault instead.
import { spawn } from "node:child_process";

const args = process.argv.slice(2);
const port = Number(args[args.indexOf("--port") + 1]);
const child = spawn("sleep", ["600"], { stdio: "ignore" });
if (args.includes("--deaf")) process.on("SIGTERM", () => {});
if (args.includes("--broken")) {
  console.error("cannot open the model");
  process.exit(7);
}
if (args.includes("--never-listens")) await Bun.sleep(600_000);
let cancelled = 0;

const frame = (delta: object, finish_reason: string | null = null) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\r\n\r\n`;
const usage = { prompt_tokens: 11, completion_tokens: 3 };

const data = (event: object) => `data: ${JSON.stringify(event)}\n\n`;
const named = (type: string) => `event: ${type}\n${data({ type })}`;
const DONE = "data: [DONE]\n\n";

/** What follows the first words of a stream that has one of these wishes. */
const ENDINGS: Record<string, string> = {
  "close early": "",
  "close inside an event": 'data: {"choices":[{"ind',
  "only say done": DONE,
  "give an empty reason": frame({}, "") + DONE,
  "give up": frame({}, "error") + data({ choices: [], usage }) + DONE,
  "finish one of two": data({ choices: [{ index: 1, delta: {}, finish_reason: "stop" }] }) + DONE,
  "finish without done": frame({}, "stop"),
  "end as ryzenai": `data: {"choices":[{"delta":{"content":"\té"}}]}\n\n${data({ choices: [{}], usage })}${DONE}`,
};

/** The first and the last event of the routes that are only passed on. */
const OTHER_DIALECTS: Record<string, [string, string]> = {
  "/v1/completions": [data({ choices: [{ text: "a" }] }), data({ choices: [{ finish_reason: "length" }] })],
  "/completion": [data({ content: "a", stop: false }), data({ content: "", stop: true })],
  "/v1/messages": [named("message_start"), named("message_stop")],
  "/v1/responses": [named("response.created"), named("response.completed")],
};

async function* dying() {
  yield "The first half";
  await Bun.sleep(200);
  process.kill(process.pid, "SIGKILL");
}

async function* events(wish: string, report: string, signal: AbortSignal) {
  yield frame({ role: "assistant", reasoning_content: "Hm." });
  if (wish === "die") await Bun.sleep(50).then(() => process.kill(process.pid, "SIGKILL"));
  if (wish === "freeze") await Bun.sleep(50).then(() => process.kill(process.pid, "SIGSTOP"));
  if (wish === "wait") {
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    cancelled++;
    return;
  }
  if (wish in ENDINGS) return yield frame({ content: "Half" }) + ENDINGS[wish];
  const mebibytes = Number(/^write (\d+) MiB$/.exec(wish)?.[1] ?? 0);
  for (let count = 0; count < 16 * mebibytes; count++) yield frame({ content: "a".repeat(2 ** 16) });
  if (wish === "slow") await Bun.sleep(3000);
  if (wish === "call") {
    // Both have the index 0, as some servers write them.
    yield frame({ tool_calls: [{ index: 0, id: "a", function: { name: "read", arguments: '{"path":' } }] });
    yield frame({ tool_calls: [{ index: 0, function: { arguments: '"x"}' } }] });
    yield frame({ tool_calls: [{ index: 0, id: "b", function: { name: "read", arguments: '{"path":"y"}' } }] });
  } else yield frame({ content: report });
  yield `${frame({}, "stop")}data: ${JSON.stringify({ choices: [], usage })}\n\ndata: [DONE]\n\n`;
}

Bun.serve({
  port,
  hostname: args.includes("--host") ? args[args.indexOf("--host") + 1] : "127.0.0.1",
  idleTimeout: 0,
  async fetch(request) {
    const { pathname, search } = new URL(request.url);
    if (pathname === "/health") return new Response("{}", { status: args.includes("--never-ready") ? 503 : 200 });
    const key = args.includes("--api-key") && args[args.indexOf("--api-key") + 1];
    if (key && request.headers.get("authorization") !== `Bearer ${key}`) return new Response("{}", { status: 401 });
    if (pathname === "/v1/audio/voices" || pathname === "/chat/completions") return Response.json({ pathname, search });
    if (pathname === "/large") return new Response(Buffer.alloc(Number(search.slice(1)) * 2 ** 20, "ab"));
    if (pathname === "/cut-file") return new Response(dying());
    if (pathname in OTHER_DIALECTS) {
      const [first, last] = OTHER_DIALECTS[pathname];
      const { cut } = await request.json();
      return new Response(cut ? first : first + last, { headers: { "content-type": "text/event-stream" } });
    }
    if (pathname === "/state") return Response.json({ pids: [process.pid, child.pid], cancelled, search });
    if (pathname === "/v1/audio/transcriptions") {
      const form = await request.formData();
      return Response.json({ text: await (form.get("file") as File).text(), model: form.get("model") });
    }
    if (pathname !== "/v1/chat/completions") return new Response("no such route", { status: 404 });

    const body = await request.json();
    console.log("a request came");
    const wish = body.messages.at(-1).content;
    const headers = { "content-type": body.stream ? "text/event-stream" : "application/json" };
    if (wish === "garbage") return new Response("<html>\0", { headers });
    if (wish === "too long") return Response.json({ error: "over the context length" }, { status: 400 });
    const { MARK } = process.env;
    const report = JSON.stringify({ body, args, MARK, key: request.headers.get("authorization") });
    if (body.stream) return new Response(events(wish, report, request.signal), { headers });
    if (wish === "close early")
      return Response.json({ choices: [{ message: { content: "Half" }, finish_reason: null }] });
    if (wish === "fail with 200") return Response.json({ error: "Max length reached!" });
    return Response.json({ choices: [{ message: { role: "assistant", content: report } }], usage });
  },
});
