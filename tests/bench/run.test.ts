import { expect, test } from "bun:test";
import { contendersOf } from "../../src/bench/contenders.ts";
import { Report } from "../../src/bench/report.ts";
import { type Benchmark, runBenchmark } from "../../src/bench/run.ts";
import { workloadNamed } from "../../src/bench/workloads/catalog.ts";
import { type Received, serverDouble } from "./double.ts";

async function bench(servers: { url: string }[], names: string[], options: Partial<Benchmark> = {}) {
  const contenders = contendersOf({ url: servers.map(({ url }) => url), apiKey: "secret" });
  const report = new Report(
    contenders.map(({ name }) => name),
    () => {},
  );
  const usual = { repetitions: 3, warmUp: true, cold: false, seed: 1, timeoutSeconds: 60 };
  const workloads = names.map(workloadNamed);
  await runBenchmark({ contenders, workloads, signal: new AbortController().signal, ...usual, ...options }, report);
  return report;
}

const ONCE = { repetitions: 1, warmUp: false };
const sizeOf = ({ prompt, max_tokens }: Received) => `${prompt.split(" ").length}+${max_tokens}`;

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
