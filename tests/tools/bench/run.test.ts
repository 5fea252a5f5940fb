import { expect, test } from "bun:test";
import { contendersOf } from "../../../src/tools/bench/contenders.ts";
import { Report } from "../../../src/tools/bench/report.ts";
import { type Benchmark, runBenchmark } from "../../../src/tools/bench/run.ts";
import type { TeamOptions } from "../../../src/tools/bench/workloads/agents.ts";
import { workloadNamed } from "../../../src/tools/bench/workloads/catalog.ts";
import { type Received, serverDouble, sse } from "./double.ts";

async function bench(servers: { url: string }[], names: string[], options: Partial<Benchmark> & TeamOptions = {}) {
  const contenders = contendersOf({ url: servers.map(({ url }) => url), apiKey: "secret" });
  const report = new Report(
    contenders.map(({ name }) => name),
    () => {},
  );
  const usual = { repetitions: 3, warmUp: true, cold: false, seed: 1, timeoutSeconds: 60 };
  const workloads = names.map((name) => workloadNamed(name, options));
  await runBenchmark({ contenders, workloads, signal: new AbortController().signal, ...usual, ...options }, report);
  return report;
}

const ONCE = { repetitions: 1, warmUp: false };
const sizeOf = ({ prompt, max_tokens }: Received) => `${prompt.split(" ").length}+${max_tokens}`;

function replyOf(text: string, completion_tokens: number, timings?: object): Response {
  return new Response(sse({ choices: [{ text }] }, { choices: [], usage: { completion_tokens }, timings }));
}

test.each([
  ["first", ["5400+8"]],
  ["single", ["32+256"]],
  ["burst3", ["32+256", "32+256", "32+256"]],
  ["agents2", ["4032+64", "4032+64"]],
  ["shared2", ["2032+64", "2032+64"]],
  ["unrelated2", ["2000+512", "2000+512"]],
  ["stall", ["32+400", "6000+1"]],
  ["prompt2k", ["2048+128"]],
  ["depth1k", ["1024+1", "1536+128"]],
  ["after", ["8192+1", "8192+1", "8192+1", "8192+128"]],
  ["team1", ["12600+128", "13200+128", "13800+128", "14400+128"]],
  ["solo", ["16000+160", "16800+160", "17600+160", "18400+160"]],
])("%s sends its prompts and asks for its tokens", async (name, sizes) => {
  using server = serverDouble();
  await bench([server], [name], ONCE);
  expect(server.requests.map(sizeOf)).toEqual(sizes);
});

test("agents share 4,000 words and differ after them", async () => {
  using server = serverDouble();
  await bench([server], ["agents3"], ONCE);
  const prompts = server.requests.map(({ prompt }) => prompt.split(" "));
  expect(new Set(prompts.map((words) => words.slice(0, 4000).join())).size).toBe(1);
  expect(new Set(prompts.map((words) => words.slice(4000).join())).size).toBe(3);
});

test("each agent of a team goes on from its own prompt and reply, after a short untimed pass", async () => {
  using server = serverDouble();
  const { results } = await bench([server], ["team2x4k"], { repetitions: 1 });
  const lengths = [2648, 3248, 4696, 5296, 5896, 6496];
  expect(server.requests.map(sizeOf)).toEqual(lengths.flatMap((length) => [`${length}+128`, `${length}+128`]));
  const timed = server.requests.slice(4).map(({ prompt }) => prompt);
  const followers = (prompt: string) => timed.filter((other) => other.startsWith(prompt + "x".repeat(128))).length;
  expect(timed.map(followers)).toEqual([3, 3, 2, 2, 1, 1, 0, 0]);
  expect(results.map(({ figure }) => figure)).toEqual(["wall time", "later turns"]);
  expect(results[1].median).toBeLessThan(results[0].median);
});

test("a team can take fewer turns and drop its replies", async () => {
  using server = serverDouble();
  await bench([server], ["team1x7400"], { ...ONCE, turns: 3, dropReplies: true });
  expect(server.requests.map(sizeOf)).toEqual(["8000+128", "8600+128", "9200+128"]);
  const [first, second, third] = server.requests.map(({ prompt }) => prompt);
  expect(second).toStartWith(`${first} `);
  expect(third).toStartWith(`${second} `);
});

test("solo drops its replies, has a short untimed pass, and times its last turn's first token", async () => {
  using server = serverDouble((request) =>
    sizeOf(request) === "6496+160" ? Bun.sleep(200).then(() => replyOf("x", 160)) : undefined,
  );
  const { results } = await bench([server], ["solo4k"], { repetitions: 1 });
  expect(server.requests.map(sizeOf)).toEqual([2848, 3648, 4096, 4896, 5696, 6496].map((length) => `${length}+160`));
  expect(server.requests[5].prompt).toStartWith(`${server.requests[4].prompt} `);
  expect(results.map(({ figure }) => figure)).toEqual([
    "wall time",
    "last turn's first token",
    "first turn's first token",
  ]);
  expect(results[1].median).toBeGreaterThan(190);
});

test.each([
  ["solo1000", { 1800: 996, 2600: 1500, 3400: 2600 }, 300],
  ["team2x400", { 1600: 1128, 2200: 0, 2800: 2190 }, 1600],
  ["team2x400", { 1600: 1128, 2200: 1728, 2800: 2328 }, 0],
])("%s, with these tokens cached at each length, %j, recomputed %d at most", async (name, cached, most) => {
  using server = serverDouble(({ prompt, max_tokens }) => {
    const length = prompt.split(" ").length;
    const cache_n = cached[length] ?? 0;
    return replyOf("x", max_tokens, { cache_n, prompt_n: length - cache_n, prompt_ms: 1 });
  });
  const { results } = await bench([server], [name], ONCE);
  expect(results.at(-1)).toMatchObject({ figure: "recomputed", median: most });
});

test("no prompt comes twice, between repetitions or between runs, and the first pass is not counted", async () => {
  using server = serverDouble();
  await bench([server], ["single"]);
  const { results } = await bench([server], ["single"]);
  expect(new Set(server.requests.map(({ prompt }) => prompt)).size).toBe(8);
  expect(results[0].samples).toHaveLength(3);
});

test("first is measured once, before any other request", async () => {
  using server = serverDouble();
  await bench([server], ["single", "first"], { repetitions: 2 });
  expect(server.requests.map(sizeOf)).toEqual(["5400+8", "32+256", "32+256", "32+256"]);
});

test("mixed asks every contender for the same lengths", async () => {
  using one = serverDouble();
  using other = serverDouble();
  await bench([one, other], ["mixed20"]);
  expect(new Set(one.requests.map(sizeOf)).size).toBeGreaterThan(15);
  expect(one.requests.map(sizeOf).sort()).toEqual(other.requests.map(sizeOf).sort());
});

test("a workload that fails, hangs or cannot run is reported, and the rest go on", async () => {
  using flawed = serverDouble(({ max_tokens }) => {
    if (max_tokens === 8) return new Response("no room", { status: 500 });
    return max_tokens === 64 ? new Promise(() => {}) : undefined;
  });
  const report = await bench([flawed], ["first", "agents1", "memory", "single"], { ...ONCE, timeoutSeconds: 2 });
  expect(report.failures.map(({ workload, message }) => `${workload}: ${message}`)).toEqual([
    expect.stringMatching(/^first: .*no room/),
    expect.stringMatching(/^agents1: .*--timeout/),
    expect.stringMatching(/^memory: .*--model/),
  ]);
  expect(report.results.map(({ workload }) => workload)).toEqual(["single", "single"]);
});

test("a URL is asked for its first model with the key, which stays out of the report", async () => {
  using server = serverDouble();
  const report = await bench([{ url: `${server.url}/v1/` }], ["single"], ONCE);
  expect(server.requests[0]).toMatchObject({ model: "listed", authorization: "Bearer secret" });
  expect(JSON.stringify(report)).not.toContain("secret");
});

test.each([
  [[1, 77, 77], { 77: 100 }],
  [undefined, { " river": 100 }],
])("where /tokenize gives %j, copy forces its prompt's word with %j", async (tokens, bias) => {
  async function* copying({ max_tokens }: Received) {
    yield `data: {"choices":[{"text":" river"}]}\n\n`;
    await Bun.sleep(20);
    yield replyOf(" river".repeat(max_tokens - 1), max_tokens).text();
  }
  using server = serverDouble((request) => new Response(copying(request)), tokens);
  const { results } = await bench([server], ["copy"], ONCE);
  expect(server.requests).toMatchObject([{ prompt: " river".repeat(256), max_tokens: 1024, logit_bias: bias }]);
  expect(results).toMatchObject([{ figure: "decode" }]);
});

test("copy fails on a server that ignores the bias", async () => {
  using server = serverDouble();
  expect((await bench([server], ["copy"], ONCE)).failures[0].message).toContain("logit_bias");
});
