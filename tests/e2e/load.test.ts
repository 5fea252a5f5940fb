import { expect, test } from "bun:test";
import { connect } from "node:net";
import { type Server, startServer, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { seeded, stream, tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const FLAGS = ["-m", await syntheticModel("dense"), "--device", "cpu", "-np", "4"];
const GREEDY = { temperature: 0, n_probs: 2, return_tokens: true };
const CLIENTS = Array.from({ length: 256 }, (_, client) => client);

async function expectAsAlone(server: Server, request: object, reply: { completion_probabilities: [] }) {
  const alone = await server.json("/completion", { ...request, cache_prompt: false });
  expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(alone.completion_probabilities));
}

function untilIdle(server: Server) {
  const gauges = ["llamacpp:requests_processing", "llamacpp:requests_deferred"];
  return until(async () => (await Promise.all(gauges.map(server.metric))).every((count) => count === 0));
}

test("256 clients on 4 slots all finish, each with the reply to its own prompt", async () => {
  await using server = await startServer([...FLAGS, "-c", "1024"]);
  const requests = CLIENTS.map((client) => ({
    prompt: [...tokensOf(`shared ${client % 5}`, 40), ...tokensOf(client, 4 + (client % 13))],
    n_predict: 6,
    ...GREEDY,
  }));
  const replies = await Promise.all(requests.map((request) => server.json("/completion", request)));
  expect(new Set(replies.map(({ content }) => content)).size).toBeGreaterThan(128);
  for (const client of CLIENTS) await expectAsAlone(server, requests[client], replies[client]);
  expect(await server.metric("engine_worker_restarts_total")).toBe(0);
});

test("no text crosses between 256 streams, of which every third is dropped", async () => {
  await using server = await startServer([...FLAGS, "-c", "1024"]);
  const textOf = (client: number) => `client ${client} é€😀 `.repeat(2);
  const results = CLIENTS.map(async (client) => {
    const leave = new AbortController();
    const { begun, done } = stream(server, { prompt: "Say", grammar: `root ::= "${textOf(client)}"` }, leave.signal);
    await begun;
    if (client % 3 > 0) return expect((await done).content).toBe(textOf(client));
    leave.abort();
    await done.catch(() => {});
  });
  await Promise.all(results);
  await untilIdle(server);
});

test("past --max-queue a client gets 429 with Retry-After, and the others finish", async () => {
  await using server = await startServer([...FLAGS, "-c", "1024", "--max-queue", "8"]);
  const leave = new AbortController();
  const holders = [1, 2, 3, 4].map((seed) => stream(server, { prompt: "Hold", ...seeded(seed) }, leave.signal));
  await Promise.all(holders.map(({ begun }) => begun));
  const responses = await Promise.all(
    CLIENTS.map((client) => server.post("/completion", { prompt: `${client}`, n_predict: 4, stream: true })),
  );
  leave.abort();
  await Promise.allSettled(holders.map(({ done }) => done));

  const refused = responses.filter(({ ok }) => !ok);
  expect(refused.length).toBeWithin(1, 256 - 8 + 1);
  expect(await server.metric("engine_rejected_requests_total")).toBe(refused.length);
  for (const response of responses) {
    expect(await response.text()).toContain(response.ok ? '"tokens_predicted":4' : "--max-queue");
    if (!response.ok) expect([response.status, response.headers.get("retry-after")]).toEqual([429, "1"]);
  }
});

test.each(["dense", "sliding", "hybrid"] as const)(
  "requests that together outgrow the pool of a %s model all finish",
  async (shape) => {
    await using server = await startServer(["-m", await syntheticModel(shape), ...FLAGS.slice(2), "-c", "512"]);
    const requests = CLIENTS.slice(0, 6).map((client) => ({ prompt: tokensOf(client, 60), n_predict: 300, ...GREEDY }));
    const replies = await Promise.all(requests.map((request) => server.json("/completion", request)));
    expect(await server.metric("engine_preemptions_total")).toBeGreaterThan(0);
    expect(await server.metric("engine_worker_restarts_total")).toBe(0);
    for (const [client, { tokens, completion_probabilities }] of replies.entries()) {
      expect(tokens).toHaveLength(300);
      const end = { ...GREEDY, prompt: [...requests[client].prompt, ...tokens.slice(0, -4)], n_predict: 4 };
      await expectAsAlone(server, end, { completion_probabilities: completion_probabilities.slice(-4) });
    }
  },
);

test("a client that never reads holds its slot no longer than one that does", async () => {
  await using server = await startServer([...FLAGS, "-np", "1", "-c", "2048"]);
  // With its alternatives the reply is megabytes, more than the sockets hold.
  const body = JSON.stringify({ prompt: "Hello", n_predict: 1500, n_probs: 100, stream: true });
  const socket = connect(Number(new URL(server.url).port), "127.0.0.1").pause();
  try {
    socket.write(`POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
    await until(() => server.metric("llamacpp:tokens_predicted_total"));
    expect((await server.json("/completion", { prompt: "Next", n_predict: 4 })).tokens_predicted).toBe(4);
    expect(await server.metric("llamacpp:tokens_predicted_total")).toBe(1504);
  } finally {
    socket.destroy();
  }
});

test.each([true, false])("clients that leave, running or queued, stop costing (stream: %p)", async (streams) => {
  await using server = await startServer([...FLAGS, "-np", "1", "-c", "8192"]);
  const leave = new AbortController();
  const body = { prompt: "Hello", n_predict: 8000, stream: streams };
  const send = async () => (await server.post("/completion", body, { signal: leave.signal })).text();
  const requests = Promise.allSettled([send(), send(), send()]);
  await until(async () => (await server.metric("llamacpp:requests_deferred")) === 2);
  leave.abort();
  await requests;
  await untilIdle(server);
  expect(await server.metric("llamacpp:tokens_predicted_total")).toBeLessThan(8000);
});
