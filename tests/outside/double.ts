// A test double of an outside server: double.ts --port PORT [any other arguments]
//
// A reply says what the double was sent and how it was started. The last message can ask for a fault instead. Under the
// name of one of the four engines, in DOUBLE_OF, it keeps that engine's quirks.
import { spawn } from "node:child_process";

const args = process.argv.slice(2);
const port = Number(args[args.findIndex((word) => word === "--port" || word === "-p") + 1]);
const engine = process.env.DOUBLE_OF ?? "";
const CHECKS: Record<string, string> = { flm: "/api/tags", "ds4-server": "/v1/models" };
const child = spawn("sleep", ["600"], { stdio: "ignore" });
if (args.includes("--deaf")) process.on("SIGTERM", () => {});
if (args.includes("--broken")) {
  console.error("cannot open the model");
  process.exit(7);
}
let cancelled = 0;

const frame = (delta: object, finish_reason: string | null = null) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\r\n\r\n`;
const usage = { prompt_tokens: 11, completion_tokens: 3 };

async function* events(wish: string, report: string, signal: AbortSignal) {
  yield frame({ role: "assistant", reasoning_content: "Hm." });
  if (wish === "die") await Bun.sleep(50).then(() => process.kill(process.pid, "SIGKILL"));
  if (wish === "freeze") await Bun.sleep(50).then(() => process.kill(process.pid, "SIGSTOP"));
  if (wish === "wait") {
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    cancelled++;
    return;
  }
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
    if (pathname === (CHECKS[engine] ?? "/health")) return new Response("{}");
    if (pathname === "/state") return Response.json({ pids: [process.pid, child.pid], cancelled, search });
    if (pathname === "/v1/audio/transcriptions") {
      const form = await request.formData();
      return Response.json({ text: await (form.get("file") as File).text(), model: form.get("model") });
    }
    if (pathname !== "/v1/chat/completions") return new Response("no such route", { status: 404 });

    const body = await request.json();
    if (engine === "flm" ? body.model !== args[1] : engine === "zinc" && "model" in body) {
      return Response.json({ error: "unknown model" }, { status: 400 });
    }
    console.log("a request came");
    const wish = body.messages.at(-1).content;
    const headers = { "content-type": body.stream ? "text/event-stream" : "application/json" };
    if (wish === "garbage") return new Response("<html>\0", { headers });
    if (wish === "too long") return Response.json({ error: "over the context length" }, { status: 400 });
    const { MARK, RADV_PERFTEST } = process.env;
    const report = JSON.stringify({ body, args, MARK, RADV_PERFTEST, key: request.headers.get("authorization") });
    if (body.stream) return new Response(events(wish, report, request.signal), { headers });
    return Response.json({ choices: [{ message: { role: "assistant", content: report } }], usage });
  },
});
