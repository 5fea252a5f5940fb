import { expect, spyOn, test } from "bun:test";
import { connect } from "node:net";
import OpenAI from "openai";
import { RequestError, UserError } from "../../../src/common/support/errors.ts";
import { log } from "../../../src/common/support/log.ts";
import { LIMITS } from "../../../src/server/api/limits.ts";
import { HEARTBEAT_MS } from "../../../src/server/api/replies/answer.ts";
import { listen } from "../../../src/server/api/server.ts";
import { until } from "../../support/until.ts";
import { aborted, eventsOf, finish, HELLO, SETTINGS, say, startApi } from "./double.ts";

const CHAT = "/v1/chat/completions";
const STREAM = { ...HELLO, input: "Hello", prompt: "Hello", stream: true };

async function* waitForever(_: unknown, signal: AbortSignal) {
  await aborted(signal);
  yield* [];
}

/** Catches the heartbeat's timer, so that a test can fire it. */
function captureHeartbeat() {
  const spy = spyOn(globalThis, "setInterval");
  return {
    beat: async () => (await until(() => spy.mock.calls.find(([, delay]) => delay === HEARTBEAT_MS)))[0](),
    [Symbol.dispose]: () => spy.mockRestore(),
  };
}

test("a queued stream has its headers at once, with its route and warnings as plain text", async () => {
  await using api = await startApi();
  api.service.script = waitForever;
  api.service.route = { device: "Vulkan0", requestClass: "code", reason: 'naïve "why"\r\nx: y' };
  api.service.warnings = ["minimum is not enforced"];
  const { headers } = await api.post(CHAT, STREAM);
  expect(headers.get("content-type")).toStartWith("text/event-stream");
  expect(headers.get("x-engine-route")).toBe('class="code", device="Vulkan0", reason="na?ve \\"why\\"??x: y"');
  expect(headers.get("x-engine-warning")).toBe('"minimum is not enforced"');
});

test.each([
  [CHAT, ": \n\n"],
  ["/v1/messages", "event: ping\n"],
  ["/v1/responses", "event: response.created\n"],
])("%s sends a heartbeat while a model loads, then the reply", async (path, first) => {
  using heartbeat = captureHeartbeat();
  await using api = await startApi();
  const loaded = Promise.withResolvers<void>();
  api.service.loading = loaded.promise;
  const pending = api.post(path, STREAM);
  await heartbeat.beat();
  const response = await pending;
  loaded.resolve();
  const text = await response.text();
  expect(text).toStartWith(first);
  expect(text).toContain('"é"');
  expect(text).toContain('\n: x-engine-route: device="CPU"');
});

test("a heartbeat in mid-response is an in_progress event that the SDK can go on from", async () => {
  using heartbeat = captureHeartbeat();
  await using api = await startApi();
  api.service.script = async function* () {
    yield* say("ab");
    await heartbeat.beat();
    yield* [...say("c"), finish()];
  };
  const stream = new OpenAI({ baseURL: `${api.url}/v1`, apiKey: "none" }).responses.stream({ input: "Hello" });
  const seen: string[] = [];
  stream.on("response.in_progress", () => seen.push("beat"));
  stream.on("response.output_text.delta", ({ snapshot }) => seen.push(snapshot));
  await stream.done();
  expect(seen).toEqual(["beat", "a", "ab", "beat", "abc"]);
});

test.each([true, false])("a client that leaves cancels its reply and frees the model (stream: %p)", async (stream) => {
  await using api = await startApi();
  api.service.script = waitForever;
  const client = new AbortController();
  const reading = api.post(CHAT, { ...HELLO, stream }, { signal: client.signal }).then((response) => response.text());
  const signal = await until(() => api.service.signals[0]);
  client.abort();
  await expect(reading).rejects.toThrow();
  await until(() => api.service.leases.size === 0);
  expect(signal.aborted).toBe(true);
});

test("a model that arrives after its client left is released unused", async () => {
  await using api = await startApi();
  const loaded = Promise.withResolvers<void>();
  api.service.loading = loaded.promise;
  const pending = api.post(CHAT, STREAM);
  await until(() => api.service.acquired.length > 0);
  await api.stop();
  expect((await pending).status).toBe(503);
  loaded.resolve();
  await Bun.sleep(0);
  expect([api.service.leases.size, api.service.requests.length]).toEqual([0, 0]);
});

test("a client that stops reading is cut off at the limit, while others are served", async () => {
  await using api = await startApi();
  const text = "a".repeat(2 ** 16);
  let produced = 0;
  api.service.script = async function* ({ input }) {
    for (; input.kind === "plain" && produced < 8 * LIMITS.unreadBytes; produced += text.length) {
      yield { type: "content", text };
      await new Promise(setImmediate);
    }
    yield finish();
  };
  const body = JSON.stringify(STREAM);
  const socket = connect(api.port, "127.0.0.1").pause();
  socket.write(`POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
  await until(() => produced > 0);
  expect((await api.post(CHAT, HELLO)).status).toBe(200);
  await until(() => api.service.leases.size === 0);
  socket.destroy();
  expect(produced).toBeLessThan(2 * LIMITS.unreadBytes);
  expect(api.service.signals[0]?.aborted).toBe(true);
});

test("when one of n choices is refused as busy, the rest are cancelled and the client is told to retry", async () => {
  await using api = await startApi();
  api.service.script = (request, signal) => {
    if (api.service.requests.length === 3) throw new RequestError("busy", "the queue is full");
    return waitForever(request, signal);
  };
  const response = await api.post(CHAT, { ...STREAM, n: 3 });
  expect([response.status, response.headers.get("retry-after")]).toEqual([429, "1"]);
  expect(api.service.signals.map((signal) => signal.aborted)).toEqual([true, true, true]);
  expect(api.service.leases.size).toBe(0);
});

test("a fault in mid-stream is logged, and reaches the client as an error event before [DONE]", async () => {
  using logged = spyOn(log, "error").mockImplementation(() => {});
  await using api = await startApi();
  api.service.script = function* () {
    yield* say("a");
    throw new TypeError("a bug");
  };
  const text = await (await api.post(CHAT, STREAM)).text();
  expect(eventsOf(text).at(-1).error.type).toBe("server_error");
  expect(text).toEndWith("data: [DONE]\n\n");
  expect(logged).toHaveBeenCalledWith(expect.stringContaining("a bug"));
});

test("a reply that ends without finishing is an error, not a short answer", async () => {
  await using api = await startApi();
  api.service.script = () => say("a");
  expect((await api.refusal(CHAT, HELLO, 503)).message).toContain("cut short");
});

test("stopping ends each open stream in its own dialect", async () => {
  const api = await startApi();
  api.service.script = waitForever;
  const paths = [CHAT, "/v1/completions", "/v1/responses", "/v1/messages", "/completion"];
  const streams = await Promise.all(paths.map((path) => api.post(path, STREAM)));
  await api.stop();
  const texts = await Promise.all(streams.map((response) => response.text()));
  const error = { message: "the server is stopping" };
  expect(texts.map((text) => eventsOf(text).at(-1))).toMatchObject([
    { error },
    { error },
    { response: { error } },
    { error },
    { error },
  ]);
  expect(texts.map((text) => text.endsWith("data: [DONE]\n\n"))).toEqual([true, true, false, false, false]);
  expect(api.service.leases.size).toBe(0);
});

test("a busy port is one line for the user", async () => {
  await using api = await startApi();
  const error = await listen(api.service, { ...SETTINGS, port: api.port }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toMatch(/^port \d+ on 127.0.0.1 is in use.*--port$/);
});
