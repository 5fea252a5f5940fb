// Test doubles of the four engines with a profile: DOUBLE_OF=PROGRAM engine-double.ts [that program's arguments]
//
// Each reads only the fields that its original's source reads, and answers as that does. The "model" writes the last
// message back word by word, or as many words as "count to N" asks for. With "report" it says what it has understood.
const args = process.argv.slice(2);
const program = process.env.DOUBLE_OF;
const valueAfter = (...flags: string[]) => args.find((_, index) => flags.includes(args[index - 1]));
const isFlm = program === "flm";

const TAGS = { "qwen3:0.6b": "qwen3:0.6b", qwen3: "qwen3:0.6b", "broken:1b": "model-faker" };
const loaded = TAGS[args[1]] ?? "llama3.2:1b";

/** FastFlowLM keeps these from one request to the next. */
const kept = { think: false, temperature: 0.8, repetition_penalty: 1 };

const READERS = {
  flm(body) {
    for (const field of Object.keys(kept)) if (field in body) kept[field] = body[field];
    if (["low", "medium", "high"].includes(body.reasoning_effort)) kept.think = true;
    if (body.reasoning_effort === "none") kept.think = false;
    return { ...kept, limit: body.max_tokens ?? body.max_completion_tokens ?? 4096, reloads: body.model !== loaded };
  },
  "ryzenai-server": (body) => ({ limit: body.max_completion_tokens ?? body.max_tokens ?? 1500, stop: body.stop }),
  zinc(body) {
    if ("model" in body || body.messages?.some(({ content }) => typeof content !== "string"))
      throw new Error("Invalid JSON");
    return { think: body.enable_thinking ?? false, limit: body.max_tokens ?? 256 };
  },
  "ds4-server": (body) => ({
    think: (body.think ?? body.thinking ?? true) && body.reasoning_effort !== "none",
    limit: body.max_tokens ?? body.max_completion_tokens ?? 393_216,
    stop: body.stop,
  }),
};

function wordsFor(wish: string, understood): string[] {
  if (wish === "report") return [JSON.stringify({ ...understood, args, RADV_PERFTEST: process.env.RADV_PERFTEST })];
  const count = Number(/^count to (\d+)$/.exec(wish)?.[1] ?? 0);
  const text = count ? "word ".repeat(count) : wish;
  const stopped = (understood.stop ?? []).reduce((rest, stop) => rest.split(stop)[0], text);
  return stopped.match(/\S+\s*/g) ?? [];
}

function refusal(wish: string, isChat: boolean): Response | undefined {
  if (wish === "fail") return Response.json({ error: "NPU is lost" }, { status: isFlm ? 200 : 500 });
  if (wish !== "too long" || program === "ryzenai-server") return undefined;
  if (isFlm && !isChat) return Response.json({ error: "Max length reached" });
  const error = isFlm ? { message: "Max length reached!", code: 400 } : { type: "context_length_exceeded" };
  return Response.json({ error }, { status: 400 });
}

function answer(body, isChat: boolean): Response {
  if (Object.values(body).includes(null)) throw new Error("type must not be null");
  const understood = READERS[program](body);
  const wish = isChat ? body.messages.at(-1).content : body.prompt;
  const all = wordsFor(wish, understood);
  const words = all.slice(0, understood.limit);
  const isStream = body.stream && (isChat || program !== "zinc");
  const admitsCut = isFlm ? isStream : program !== "ryzenai-server";
  const finish_reason = admitsCut && words.length < all.length ? "length" : "stop";
  const usage = { prompt_tokens: 11, completion_tokens: words.length };
  const said = (content: string, key: string) => (isChat ? { [key]: { content } } : { text: content });
  const refused = refusal(wish, isChat);
  if (refused) return refused;
  if (!isStream)
    return Response.json({ choices: [{ index: 0, ...said(words.join(""), "message"), finish_reason }], usage });

  const call = (name: string) => ({ index: 0, id: "call_1", type: "function", function: { name, arguments: "{}" } });
  const choices = [
    ...(isChat && program !== "ryzenai-server" ? [{ delta: { role: "assistant" } }] : []),
    ...words.map((word) => said(word, "delta")),
    ...(body.tools ?? []).map((tool) => ({ delta: { tool_calls: [call(tool.function.name)] } })),
  ];
  const end = { choices: [{ index: 0, ...said("", "delta"), finish_reason }] };
  const endings = {
    flm: { ...end, usage: { ...usage, active_kv_tokens: 100 + words.length } },
    "ryzenai-server": { choices: [{ index: 0, delta: {}, finish_reason: null }], usage },
    zinc: end,
    "ds4-server": { ...end, usage },
  };
  const events = [...choices.map((choice) => ({ choices: [{ index: 0, ...choice }] })), endings[program]];
  const stream = `${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("")}data: [DONE]\n\n`;
  const headers = { "content-type": "text/event-stream" };
  return new Response(program === "ryzenai-server" ? stream.replaceAll("\\t", "\t") : stream, { headers });
}

Bun.serve({
  port: Number(valueAfter("--port", "-p")),
  hostname: valueAfter("--host") ?? "127.0.0.1",
  async fetch(request) {
    const { pathname } = new URL(request.url);
    if (pathname === ({ flm: "/api/tags", "ds4-server": "/v1/models" }[program] ?? "/health")) return Response.json({});
    if (isFlm && pathname === "/api/ps") return Response.json({ models: [{ name: loaded }] });
    if (!pathname.endsWith("/completions")) return new Response("", { status: 404 });
    return answer(await request.json(), pathname.includes("chat"));
  },
  error: ({ message }) => Response.json({ error: { message } }, { status: isFlm ? 200 : 400 }),
});
