import { describe, expect, test } from "bun:test";
import { copyFileSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { type Server, scratchFolder, startServer, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { childOf, childrenOf, healthOf, isRunning, signalWorker, untilHealth } from "../support/processes.ts";
import { POISON, poisoned, seeded, stream, tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const dense = await syntheticModel("dense");
const CPU = ["--device", "cpu", "-c", "8192"];
const EMBEDS = ["--embeddings", "--embedding-token-ids", "model", "--pooling", "mean", "--device", "cpu", "-c", "2048"];
const RESTARTS = "engine_worker_restarts_total";
const LENGTH = 300;

const REQUESTS = [
  { prompt: tokensOf("plain", 40), n_predict: LENGTH, ...seeded(1) },
  { prompt: tokensOf("grammar", 40), n_predict: LENGTH, ...seeded(2), grammar: 'root ::= ([ab] [cd] "-")+' },
  { prompt: tokensOf("queued", 40), n_predict: LENGTH, ...seeded(3) },
];

function undisturbed(server: Server) {
  return Promise.all(REQUESTS.map((request) => stream(server, request).done));
}

describe("a worker that is killed", () => {
  test.each(["dense", "sliding", "hybrid"] as const)(
    "running and queued streams of a %s model go on, with nothing repeated or lost",
    async (shape) => {
      await using server = await startServer(["-m", await syntheticModel(shape), ...CPU, "-np", "2"]);
      const streams = REQUESTS.map((request) => stream(server, request));
      const longest = () => Math.max(...streams.map(({ seen }) => seen.tokens.length));
      await until(() => longest() > 20);
      await signalWorker(server, "SIGKILL");
      await untilHealth(server, "503 recovering");
      expect(longest()).toBeLessThan(LENGTH);

      const results = await Promise.all(streams.map(({ done }) => done));
      expect(results.map(({ tokens }) => tokens.length)).toEqual([LENGTH, LENGTH, LENGTH]);
      expect(results[1].content).toMatch(/^([ab][cd]-)+$/);
      expect(results).toEqual(await undisturbed(server));
      expect(await healthOf(server)).toBe("200 ok");
      expect(await server.metric(RESTARTS)).toBe(1);
    },
  );

  test("a greedy reply resumes from the right state, and kills far apart are not held against it", async () => {
    await using server = await startServer(["-m", dense, ...CPU]);
    const prompt = tokensOf("greedy", 40);
    const greedy = { temperature: 0, n_probs: 2, return_tokens: true };
    const reply = server.json("/completion", { prompt, n_predict: 1000, ...greedy });
    const generated = () => server.metric("llamacpp:tokens_predicted_total");
    for (const kills of [1, 2, 3]) {
      const before = await generated();
      await until(async () => (await generated()) > before + 20);
      await signalWorker(server, "SIGKILL");
      await until(async () => (await server.metric(RESTARTS)) === kills);
    }
    const { tokens, completion_probabilities } = await reply;
    const rest = { prompt: [...prompt, ...tokens.slice(0, -8)], n_predict: 8, cache_prompt: false };
    const reference = await server.json("/completion", { ...rest, ...greedy });
    expect(tokens).toHaveLength(1000);
    expectAgreement(stepsOf(completion_probabilities.slice(-8)), stepsOf(reference.completion_probabilities));
  });

  test("a stream outlives a replacement that is killed while it loads", async () => {
    await using server = await startServer(["-m", dense, ...CPU]);
    const { begun, done } = stream(server, REQUESTS[0]);
    await begun;
    const first = await signalWorker(server, "SIGKILL");
    await until(() => !isRunning(first));
    await signalWorker(server, "SIGKILL");
    expect(await done).toEqual(await stream(server, REQUESTS[0]).done);
  });

  test("while the model cannot be loaded again, /health and requests say so, and later it is back", async () => {
    const path = join(scratchFolder(), "model.gguf");
    copyFileSync(dense, path);
    await using server = await startServer(["-m", path, ...CPU]);
    const { begun, done } = stream(server, { prompt: "Hello" });
    await begun;
    renameSync(path, `${path}.away`);
    await signalWorker(server, "SIGKILL");
    expect((await done).error).toContain("cannot be loaded again");
    expect(await healthOf(server)).toBe("503 failed");
    expect((await server.post("/completion", { prompt: "Hello" })).status).toBe(503);

    renameSync(`${path}.away`, path);
    await untilHealth(server, "200 ok");
    expect((await server.json("/completion", { prompt: "Hello", n_predict: 4 })).tokens_predicted).toBe(4);
  });
});

test("a worker is told to start no debugger when ggml aborts", async () => {
  await using server = await startServer(["-m", dense, ...CPU]);
  const variables = readFileSync(`/proc/${await childOf(server, "__worker")}/environ`, "utf8").split("\0");
  expect(variables).toContain("GGML_NO_BACKTRACE=1");
});

describe("a worker that hangs", () => {
  test("it is replaced after --watchdog, and its streams go on", async () => {
    await using server = await startServer(["-m", dense, ...CPU, "--watchdog", "2"]);
    const streams = REQUESTS.map((request) => stream(server, request));
    await Promise.all(streams.map(({ begun }) => begun));
    const worker = await signalWorker(server, "SIGSTOP");
    await untilHealth(server, "503 recovering");
    expect(await Promise.all(streams.map(({ done }) => done))).toEqual(await undisturbed(server));
    expect(isRunning(worker)).toBeFalse();
    expect(server.log()).toContain("no progress for 2 s");
  });

  test.each([
    ["a text to tokenize", (server: Server) => server.post("/completion", { prompt: "Hello", n_predict: 2 })],
    ["a look at the slots", (server: Server) => fetch(`${server.url}/slots`)],
  ])("while idle, it is found out by %s", async (_, request) => {
    await using server = await startServer(["-m", dense, ...CPU, "--watchdog", "1"]);
    await signalWorker(server, "SIGSTOP");
    expect((await request(server)).status).toBe(200);
    expect(await server.metric(RESTARTS)).toBe(1);
  });
});

describe("a request that makes the model compute NaN", () => {
  // Without flash attention, a NaN in one request's cells reaches all that share the pool.
  test.each(["on", "off"])("it alone fails, with flash attention %s", async (flash) => {
    await using server = await startServer(["-m", await poisoned(dense), ...CPU, "-fa", flash, "-ub", "64"]);
    const streams = REQUESTS.map((request) => stream(server, request));
    await Promise.all(streams.map(({ begun }) => begun));
    const response = await server.post("/completion", { prompt: [POISON, ...tokensOf("long", 200)], n_predict: 4 });
    expect(response.status).toBe(500);
    expect((await response.json()).error.message).toMatch(/this request ended the worker twice: .*not finite/);
    expect(await Promise.all(streams.map(({ done }) => done))).toEqual(await undisturbed(server));
  });

  test("sent alone, it costs two workers", async () => {
    await using server = await startServer(["-m", await poisoned(dense), ...CPU]);
    expect((await stream(server, { prompt: [POISON, 65] }).done).error).toContain("ended the worker twice");
    expect(await server.metric(RESTARTS)).toBe(2);
    await untilHealth(server, "200 ok");
  });
});

describe("a worker that embeds", () => {
  const inputs = (name: string) => Array.from({ length: 8 }, (_, index) => tokensOf(`${name}${index}`, 100));
  const vectorsOf = async (server: Server, name: string): Promise<number[][]> =>
    (await server.json("/v1/embeddings", { input: inputs(name) })).data.map(
      ({ embedding }: { embedding: number[] }) => embedding,
    );
  const close = (vectors: number[][]) => vectors.map((vector) => vector.map((value) => expect.closeTo(value, 2)));

  test.each(["SIGKILL", "SIGSTOP"] as const)("its requests are answered after %s", async (signal) => {
    await using server = await startServer(["-m", dense, ...EMBEDS, "--watchdog", "2"]);
    const expected = await vectorsOf(server, "a");
    const worker = await signalWorker(server, "SIGSTOP");
    const vectors = vectorsOf(server, "a");
    await Bun.sleep(100);
    process.kill(worker, signal);
    expect(await vectors).toEqual(close(expected));
    expect(await server.metric(RESTARTS)).toBe(1);
  });

  test("an input that gives NaN fails its own request alone", async () => {
    await using server = await startServer(["-m", await poisoned(dense), ...EMBEDS]);
    const worker = await signalWorker(server, "SIGSTOP");
    const poison = server.post("/v1/embeddings", { input: [[65, POISON]] });
    const others = Promise.all(["a", "b"].map((name) => vectorsOf(server, name)));
    await Bun.sleep(100);
    process.kill(worker, "SIGCONT");
    expect((await others)[0]).toEqual(close(await vectorsOf(server, "a")));
    expect((await (await poison).json()).error.message).toContain("this request ended the worker twice");
  });
});

test("a chat stream outlives the chat process", async () => {
  await using server = await startServer([
    "-m",
    await syntheticModel("dense", { template: "Qwen-Qwen3-0.6B" }),
    ...CPU,
  ]);
  const tools = [{ type: "function" as const, function: { name: "wait", parameters: { type: "object" } } }];
  const request = { model: "any", messages: [{ role: "user" as const, content: "Hi" }], tools, max_tokens: LENGTH };
  const { logit_bias, ...sampling } = seeded(1);
  async function reply(disturb?: () => void): Promise<string> {
    const body = { ...request, ...sampling, logit_bias: Object.fromEntries(logit_bias), stream: true as const };
    let text = "";
    for await (const { choices } of await server.openai.chat.completions.create(body)) {
      const piece = choices[0]?.delta.content ?? "";
      if (piece && !text) disturb?.();
      text += piece;
    }
    return text;
  }
  const expected = await reply();
  const chat = await childOf(server, "__chat");
  expect(expected).toHaveLength(LENGTH);
  expect(await reply(() => process.kill(chat, "SIGKILL"))).toBe(expected);
  expect(await reply()).toBe(expected);
});

describe("the server's end", () => {
  test("SIGKILL leaves no child, not even one that cannot notice", async () => {
    await using server = await startServer(["-m", dense, ...CPU]);
    await server.json("/v1/chat/completions", { messages: [{ role: "user", content: "Hi" }], max_tokens: 1 });
    const children = childrenOf(server.child.pid);
    expect(children).toHaveLength(2);
    // A stopped process runs none of its own code, just like one inside a native call that never returns.
    for (const child of children) process.kill(child, "SIGSTOP");
    server.child.kill("SIGKILL");
    await until(() => !children.some(isRunning));
  });

  test.each(["SIGSTOP", "SIGKILL"] as const)("SIGTERM ends streams cleanly after a worker's %s", async (signal) => {
    await using server = await startServer(["-m", dense, ...CPU]);
    const { begun, done } = stream(server, { prompt: "Hello" });
    await begun;
    await signalWorker(server, signal);
    if (signal === "SIGKILL") await untilHealth(server, "503 recovering");
    const children = childrenOf(server.child.pid);
    server.child.kill("SIGTERM");
    expect((await done).error).toContain("stopping");
    expect(await server.child.exited).toBe(0);
    await until(() => !children.some(isRunning));
  });
});
