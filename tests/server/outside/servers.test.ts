import { afterAll, describe, expect, test } from "bun:test";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { buildPeer } from "../../../scripts/build/peer.ts";
import { freePort, until } from "../../support/engine.ts";
import { childrenOf } from "../../support/processes.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { DOUBLE, doubleCommand, haveEnded, PORT, reportOf, saying, serveConfig, serveModels } from "./rig.ts";

const CHAT = "/v1/chat/completions";
const anthropicOf = ({ url }: { url: string }) => new Anthropic({ baseURL: url, apiKey: "ours", maxRetries: 0 });

describe("a model that is a command", async () => {
  const server = await serveModels({
    one: { command: doubleCommand("a b", "$(touch x);"), environment: { MARK: "set" }, upstream_model: "theirs" },
    quick: { command: doubleCommand(), silence_seconds: 1 },
    broken: { command: doubleCommand("--broken") },
    absent: { command: ["no-such-program", PORT] },
    huge: { command: doubleCommand(), memory_mib: 2 ** 30 },
  });
  afterAll(server.stop);

  test("gets its arguments with no shell, and a request with the fields that we do not know", async () => {
    const report = await reportOf(server, "one", { their_own: [1], mirostat: 2 });
    expect(report).toMatchObject({ MARK: "set", key: null, body: { model: "theirs", their_own: [1], mirostat: 2 } });
    expect(report.args.slice(2)).toEqual(["a b", "$(touch x);"]);
    const { requests, generated_tokens } = await (await server.get("/activity")).json();
    expect(requests[0]).toMatchObject({ model: "one", state: "done", prompt_tokens: 11, generated_tokens: 3 });
    expect(generated_tokens).toBe(3);
  });

  test("streams before it has finished, and is cancelled when the client leaves", async () => {
    for (const path of [CHAT, "/v1/messages"]) {
      const { cancelled } = await server.stateOf("one");
      const leave = new AbortController();
      const response = await server.post(path, saying("one", "wait", { stream: true }), { signal: leave.signal });
      for await (const text of response.body.pipeThrough(new TextDecoderStream())) if (text.includes("Hm.")) break;
      leave.abort();
      await until(async () => (await server.stateOf("one")).cancelled === cancelled + 1);
    }
    expect((await server.get("/unload")).status).toBe(200);
  });

  test("speaks Anthropic's and the Responses dialect, with tools", async () => {
    const tools = [{ name: "read", input_schema: { type: "object" as const } }];
    const client = anthropicOf(server);
    const message = await client.messages.stream({ ...saying("one", "call"), max_tokens: 9, tools }).finalMessage();
    expect(message).toMatchObject({ stop_reason: "tool_use", usage: { input_tokens: 11, output_tokens: 3 } });
    expect(message.content.slice(1)).toMatchObject([
      { id: "a", input: { path: "x" } },
      { id: "b", input: { path: "y" } },
    ]);
    expect((await client.messages.countTokens(saying("one", "Hi"))).input_tokens).toBe(11);

    const response = await server.openai.responses.create({
      model: "one",
      instructions: "Be brief.",
      input: "Hi",
      top_p: 0.5,
    });
    expect(JSON.parse(response.output_text).body).toEqual({
      model: "theirs",
      messages: [
        { role: "system", content: "Be brief." },
        { role: "user", content: "Hi" },
      ],
      top_p: 0.5,
      stream: true,
      stream_options: { include_usage: true },
    });
    const overflow = await server.post("/v1/responses", { model: "one", input: "too long" });
    expect((await overflow.json()).error.code).toBe("context_length_exceeded");
  });

  test("takes a form", async () => {
    const file = new File(["some speech"], "a.wav");
    const reply = await server.openai.audio.transcriptions.create({ model: "one", file });
    expect(reply).toEqual({ text: "some speech", model: "theirs" });
  });

  test.each([
    ["die", "it ended on SIGKILL"],
    ["freeze", "it sent nothing for 1 s"],
  ])("that is told to %s fails its request, leaves no process and is started again", async (wish, cause) => {
    for (const path of [CHAT, "/v1/messages"]) {
      const { pids } = await server.stateOf("quick");
      const response = await server.post(path, saying("quick", wish, { stream: true }));
      expect(await response.text()).toContain(`the server of quick failed: ${cause}`);
      await until(() => haveEnded(pids));
      expect((await reportOf(server, "quick")).body.model).toBe("quick");
    }
  });

  test.each([
    [CHAT, false],
    [CHAT, true],
    ["/v1/messages", false],
  ])("that sends garbage fails a request to %s with stream %p", async (path, stream) => {
    const response = await server.post(path, saying("one", "garbage", { stream }));
    expect(await response.text()).toContain("the server of one sent ");
  });

  test.each([
    ["broken", "it exited with code 7; its last line was: cannot open the model"],
    ["absent", "no-such-program is not on the PATH"],
    ["huge", "huge needs 1"],
  ])("that is %s says so", async (model, cause) => {
    const response = await server.post(CHAT, saying(model, "Hi"));
    expect([response.status, await response.text()]).toEqual([503, expect.stringContaining(cause)]);
  });
});

test.each(["SIGTERM", "SIGKILL"] as const)("%s to engine ends the server's whole process group", async (signal) => {
  await using server = await serveModels({ one: { command: doubleCommand() } });
  const { pids } = await server.stateOf("one");
  expect(haveEnded(pids)).toBe(false);
  server.child.kill(signal);
  await until(() => haveEnded(pids));
});

test("a keeper that is killed leaves no process either", async () => {
  await using server = await serveModels({ one: { command: doubleCommand() } });
  const { pids } = await server.stateOf("one");
  process.kill(childrenOf(server.child.pid)[0], "SIGKILL");
  await until(() => haveEnded(pids));
  expect((await reportOf(server, "one")).body.model).toBe("one");
});

describe("a command that never gets ready", () => {
  const stuck = { command: doubleCommand("--never-ready"), start_seconds: 3600 };
  const other = { command: doubleCommand() };

  test("is stopped for another model once its client has left", async () => {
    await using server = await serveModels({ stuck: { ...stuck, memory_mib: 1 }, other });
    const leave = new AbortController();
    server.post(CHAT, saying("stuck", "Hi"), { signal: leave.signal }).catch(() => {});
    const keeper = await until(() => childrenOf(server.child.pid)[0]);
    const command = await until(() => childrenOf(keeper)[0]);
    leave.abort();
    expect((await reportOf(server, "other")).body.model).toBe("other");
    expect([haveEnded([keeper, command]), await server.running()]).toEqual([true, ["other"]]);
  });

  test("lets another model load beside it while its client stays", async () => {
    await using server = await serveModels({ stuck, other });
    server.post(CHAT, saying("stuck", "Hi")).catch(() => {});
    await until(() => childrenOf(server.child.pid)[0]);
    expect((await reportOf(server, "other")).body.model).toBe("other");
    expect(await server.running()).toEqual(["other", "stuck"]);
  });

  test("keeps its port from a command that starts beside it", async () => {
    const models = {
      stuck: { cmd: doubleCommand("--never-listens").join(" ") },
      other: { cmd: doubleCommand().join(" ") },
    };
    const groups = { all: { swap: false, members: ["stuck", "other"] } };
    const startPort = freePort();
    await using server = await serveConfig("config.yaml", Bun.YAML.stringify({ startPort, models, groups }));
    server.post(CHAT, saying("stuck", "Hi")).catch(() => {});
    await until(() => childrenOf(server.child.pid)[0]);
    expect(Number((await reportOf(server, "other")).args[1])).toBeGreaterThan(startPort);
  });
});

test("an outside server swaps with a model of ours, and leaves when idle", async () => {
  const models = {
    ours: { path: await syntheticModel("dense") },
    theirs: { command: doubleCommand(), idle_seconds: 1 },
  };
  await using server = await serveModels(models, "--max-loaded", "1", "-c", "512");
  await server.json(CHAT, saying("ours", "Hi", { max_tokens: 1 }));
  const { pids } = await server.stateOf("theirs");
  expect(await server.running()).toEqual(["theirs"]);
  await until(async () => haveEnded(pids) && (await server.running()).length === 0);
});

test("a URL gets its own key and never the client's, behind our keys", async () => {
  const port = freePort();
  const upstream = Bun.spawn([...DOUBLE, "--port", `${port}`], { stdout: "ignore", detached: true });
  try {
    await until(() => fetch(`http://127.0.0.1:${port}/health`).catch(() => undefined));
    const models = { far: { url: `http://127.0.0.1:${port}/v1`, api_key: "theirs" } };
    await using server = await serveModels(models, "--api-key", "ours");
    expect((await server.post(CHAT, saying("far", "Hi"))).status).toBe(401);
    expect((await server.get("/upstream/far/state")).status).toBe(401);
    const reply = await anthropicOf(server).messages.create({ ...saying("far", "Hi"), max_tokens: 9 });
    expect(JSON.parse(reply.content.at(-1).text).key).toBe("Bearer theirs");
  } finally {
    process.kill(-upstream.pid, "SIGKILL");
  }
});

test("a real llama-server gives the same text through every dialect", async () => {
  const command = [
    join(await buildPeer(), "llama-server"),
    "-m",
    await syntheticModel("dense"),
    "--port",
    PORT,
    "-c",
    "512",
    "-t",
    "1",
  ];
  await using server = await serveModels({ peer: { command } });
  const asked = { ...saying("peer", "Hi"), max_tokens: 12, temperature: 0 };
  const text = (await server.openai.chat.completions.create(asked)).choices[0].message.content;
  expect(text.length).toBeGreaterThan(5);
  expect(await server.openai.chat.completions.stream(asked).finalContent()).toBe(text);
  const message = await anthropicOf(server).messages.create(asked);
  expect(message).toMatchObject({ content: [{ text }], stop_reason: "max_tokens", usage: { output_tokens: 12 } });
  expect((await server.json("/tokenize", { content: "A" })).tokens).toEqual([65]);
});
