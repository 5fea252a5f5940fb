import { afterAll, describe, expect, test } from "bun:test";
import { once } from "node:events";
import { connect } from "node:net";
import Anthropic from "@anthropic-ai/sdk";
import { Ollama } from "ollama";
import { MiB } from "../../../src/common/support/units.ts";
import { ReadAhead } from "../../../src/server/api/outside/read-ahead.ts";
import { checkedReply } from "../../../src/server/outside/reply-end.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { doubleCommand, reportOf, saying, serveModels } from "./rig.ts";

const CHAT = "/v1/chat/completions";

describe("a reply that does not finish", async () => {
  const server = await serveModels({ one: { command: doubleCommand() } });
  afterAll(server.stop);
  const { openai } = server;
  const anthropic = new Anthropic({ baseURL: server.url, apiKey: "none", maxRetries: 0 });
  const ollama = new Ollama({ host: server.url });
  const model = "one";
  const streamed = (wish: string) => ({ ...saying(model, wish), stream: true as const });
  const all = async (stream) => Array.fromAsync(await stream);

  const clients: Record<string, (wish: string) => Promise<unknown>> = {
    "chat completions": (wish) => all(openai.chat.completions.create(streamed(wish))),
    "/upstream": (wish) =>
      all(openai.post(`${server.url}/upstream/one${CHAT}`, { body: streamed(wish), stream: true })),
    Messages: (wish) => anthropic.messages.create({ ...saying(model, wish), max_tokens: 9 }),
    "streamed Messages": (wish) => all(anthropic.messages.create({ ...streamed(wish), max_tokens: 9 })),
    Responses: (input) => openai.responses.create({ model, input }),
    async "streamed Responses"(input) {
      const last = (await all(openai.responses.create({ model, input, stream: true }))).at(-1);
      if (last.type === "response.failed") throw new Error(last.response.error.message);
    },
    Ollama: (wish) => ollama.chat(saying(model, wish)),
    "streamed Ollama": (wish) => all(ollama.chat(streamed(wish))),
  };

  test.each(Object.keys(clients))("is an error to a client of %s", async (name) => {
    const cuts = ["close early", "close inside an event", "only say done", "give an empty reason", "finish one of two"];
    const outcome = (wish: string) => clients[name](wish).then(() => "whole", String);
    for (const wish of cuts) expect(await outcome(wish)).toContain("breaks off with no finish reason");
    expect(await outcome("give up")).toContain("with the finish reason error");
    expect(await outcome("finish without done")).toBe("whole");
  });

  test.each([
    ["close early", "breaks off with no finish reason"],
    ["fail with 200", "Max length reached"],
  ])("is a 503 when the server is told to %s in one piece", async (wish, cause) => {
    const response = await server.post(CHAT, saying(model, wish));
    expect([response.status, await response.text()]).toEqual([503, expect.stringContaining(cause)]);
    expect((await (await server.get("/activity")).json()).requests[0].state).toBe("failed");
  });

  test.each([
    ["/v1/completions", "data: [DONE]"],
    ["/completion", "data: [DONE]"],
    ["/upstream/one/v1/messages", "event: error"],
    ["/upstream/one/v1/responses", "event: error"],
  ])("is told from a whole one on %s", async (path, ending) => {
    const text = async (cut: boolean) => (await server.post(path, { model, cut })).text();
    expect(await text(false)).not.toContain("error");
    expect(await text(true)).toContain(ending);
    expect(await text(true)).toContain("breaks off with no finish reason");
  });

  test("is not what ryzenai-server sends, with its raw tabs and no reason", async () => {
    expect((await clients.Ollama("end as ryzenai")).message.content).toBe("Half\té");
    expect(await (await server.post(CHAT, streamed("end as ryzenai"))).text()).not.toContain("error");
  });

  test("breaks the connection if it is a file", async () => {
    const response = await server.get("/upstream/one/cut-file");
    await expect(response.text()).rejects.toThrow();
  });
});

test("a whole stream passes byte for byte, and a cut one fails, wherever its pieces are split", async () => {
  const first = 'data: {"choices":[{"delta":{"content":"é data: [DONE]"}}]}\r\n\r\n';
  async function passed(text: string, at: number): Promise<string> {
    const pieces = [Buffer.from(text).subarray(0, at), Buffer.from(text).subarray(at)];
    const checked = checkedReply({ garbled: (what) => new Error(what) }, ReadableStream.from(pieces));
    const output = [];
    try {
      for await (const bytes of checked) output.push(bytes);
    } catch {
      output.push(Buffer.from("failed"));
    }
    return Buffer.concat(output).toString();
  }
  const whole = `${first}data: {"choices":[{"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n`;
  for (let at = 0; at < whole.length; at++) {
    expect(await passed(whole, at)).toBe(whole);
    expect(await passed(`${first}data: [DONE]\n\n`, at)).toBe(`${first}failed`);
  }
});

describe("a client that stops reading", async () => {
  const command = doubleCommand();
  const ours = { path: await syntheticModel("dense"), flags: "-c 4096" };
  const server = await serveModels({ one: { command }, two: { command }, ours }, "--max-loaded", "1");
  afterAll(server.stop);

  /** Sends a request, and reads nothing after the first bytes of its answer. */
  async function stall(path: string, body?: object) {
    const socket = connect(Number(new URL(server.url).port), "127.0.0.1");
    const json = body ? JSON.stringify(body) : "";
    const headers = `host: 127.0.0.1\r\nconnection: close\r\ncontent-length: ${json.length}`;
    socket.write(`${body ? "POST" : "GET"} ${path} HTTP/1.1\r\n${headers}\r\n\r\n${json}`);
    await once(socket, "readable");
    return socket;
  }
  const long = saying("one", "write 12 MiB", { stream: true });
  const longOfOurs = { prompt: "a", stream: true, n_predict: 2000, ignore_eos: true, n_probs: 100 };

  test.each([
    [CHAT, long, "data: [DONE]"],
    [`/upstream/one${CHAT}`, long, "data: [DONE]"],
    ["/v1/messages", long, "message_stop"],
    ["/upstream/ours/completion", longOfOurs, '"stop":true'],
  ])("holds up no swap on %s, and can read the rest later", async (path, body, ending) => {
    const socket = await stall(path, body);
    expect((await reportOf(server, "two")).body.model).toBe("two");
    let rest = "";
    for await (const bytes of socket) {
      rest = (rest + bytes).slice(-MiB);
      if (rest.endsWith("\r\n0\r\n\r\n")) break;
    }
    expect(rest.includes(ending)).toBe(true);
  });

  test("loses a reply that is past the limit, which a client that reads gets whole", async () => {
    const socket = await stall("/upstream/one/large?64");
    expect((await reportOf(server, "two")).body.model).toBe("two");
    socket.destroy();
    expect((await (await server.get("/upstream/one/large?64")).bytes()).length).toBe(64 * MiB);
  });
});

test("past the limit, a writer waits for its reader and fails without one", async () => {
  const stream = new ReadAhead(50);
  await stream.write(new Uint8Array(17 * MiB));
  await expect(stream.write(new Uint8Array(1))).rejects.toThrow("stopped reading");
  const next = stream.write(new Uint8Array(2)).then(() => stream.close());
  expect((await new Response(stream.body).bytes()).length).toBe(17 * MiB + 2);
  await next;
});
