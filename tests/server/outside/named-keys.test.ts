import { afterAll, describe, expect, test } from "bun:test";
import { join } from "node:path";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { UsageMeter } from "../../../src/server/outside/usage.ts";
import { runEngine, scratchFolder, startServer, until } from "../../support/engine.ts";
import { doubleCommand, saying } from "./rig.ts";

const CHAT = "/v1/chat/completions";

describe("named keys on an outside server", async () => {
  const env = { ENGINE_DATA_DIR: scratchFolder() };
  const keys: Record<string, string> = {};
  for (const [name, ...terms] of [["user"], ["limited", "--models", "one"]]) {
    keys[name] = (await runEngine(["keys", "add", name, ...terms], { env })).stdout.trim();
  }
  const config = join(scratchFolder(), "config.json");
  await Bun.write(config, JSON.stringify({ models: { one: { command: doubleCommand() } } }));
  const server = await startServer(["--config", config], { env });
  afterAll(server.stop);
  const as = (name: string, path: string, body?: object, signal?: AbortSignal) =>
    fetch(server.url + path, {
      method: body ? "POST" : "GET",
      headers: { "x-api-key": keys[name] },
      body: JSON.stringify(body),
      signal,
    });

  /** The prompt tokens and the generated ones that one request is charged. */
  async function chargeOf(request: () => Promise<unknown>) {
    const row = async () => (await (await as("user", "/usage")).json()).usage[0];
    const before = (await row()) ?? { requests: 0, prompt_tokens: 0, generated_tokens: 0 };
    await request();
    await until(async () => (await row())?.requests > before.requests);
    const after = await row();
    return [after.prompt_tokens - before.prompt_tokens, after.generated_tokens - before.generated_tokens];
  }

  test("a reply in one piece is charged under /upstream too", async () => {
    expect(await chargeOf(() => as("user", `/upstream/one${CHAT}`, saying("one", "Hi")))).toEqual([11, 3]);
  });

  test("a stream that gives no counts is charged a token for each event", async () => {
    const body = saying("one", "finish without done", { stream: true });
    expect(await chargeOf(async () => (await as("user", CHAT, body)).text())).toEqual([0, 3]);
  });

  test.each([CHAT, "/v1/messages"])("a stream of %s that its client cuts short is charged", async (path) => {
    const cut = async () => {
      const client = new AbortController();
      const { body } = await as("user", path, saying("one", "wait", { stream: true, max_tokens: 9 }), client.signal);
      for await (const bytes of body) if (Buffer.from(bytes).includes("Hm.")) break;
      client.abort();
    };
    expect(await chargeOf(cut)).toEqual([0, 1]);
  });

  test("a key with a list of models cannot name another one in a body that is passed on unread", async () => {
    expect((await as("limited", `/upstream/one${CHAT}`, saying("another", "Hi"))).status).toBe(403);
    expect((await as("limited", CHAT, saying("one", "Hi"))).status).toBe(200);
  });
});

test.each([
  ["Messages", { input_tokens: 5, cache_read_input_tokens: 20, output_tokens: 3 }, [25, 20, 3]],
  ["Responses", { input_tokens: 25, input_tokens_details: { cached_tokens: 20 }, output_tokens: 3 }, [25, 20, 3]],
  ["a count that leaves out the cache", { prompt_tokens: 5, cached_tokens: 20, completion_tokens: 3 }, [25, 20, 3]],
  ["a route that only counts", { input_tokens: 25 }, [0, 0, 0]],
])("the usage of %s is read", (_, usage, expected) => {
  const meter = new UsageMeter(new Metrics());
  meter.add(JSON.stringify({ usage }));
  const { promptTokens, cachedTokens, generatedTokens } = meter.end();
  expect([promptTokens, cachedTokens, generatedTokens]).toEqual(expected);
});
