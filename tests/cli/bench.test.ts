import { describe, expect, test } from "bun:test";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { buildPeer } from "../../scripts/build/peer.ts";
import type { Result } from "../../src/tools/bench/report.ts";
import { runEngine, scratchFolder, spawnEngine, until } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { serverDouble } from "../tools/bench/double.ts";

async function benchBoth(...args: string[]) {
  const servers = ["-m", await syntheticModel("dense"), "--llama-server", join(await buildPeer(), "llama-server")];
  const { stdout, ...rest } = await runEngine(["bench", ...servers, "--flags", "-t 1", "-r", "1", "--json", ...args], {
    // The user's keys must not reach the servers that the benchmark starts.
    env: { ENGINE_API_KEY: "mine", LLAMA_API_KEY: "mine" },
  });
  return { report: JSON.parse(stdout), ...rest };
}

test("a server that cannot start is reported with its last words, and the next is measured", async () => {
  const lineup = ["--peer-variant", "broken=--no-such-flag", "--only", "broken,llama-server"];
  const { report, code } = await benchBoth(...lineup, "burst2", "edit", "prose", "ready", "memory");
  expect(code).toBe(1);
  expect(report.failures).toHaveLength(5);
  expect(report.failures[0]).toMatchObject({ contender: "broken", message: expect.stringContaining("--no-such-flag") });
  expect(new Set(report.results.map(({ workload }: Result) => workload)).size).toBe(5);
});

test("an interrupted run still prints what it has measured", async () => {
  using server = serverDouble(({ max_tokens }) => (max_tokens === 64 ? new Promise(() => {}) : undefined));
  const child = spawnEngine(["bench", "single", "agents1", "--url", server.url]);
  await until(() => server.requests.some(({ max_tokens }) => max_tokens === 64));
  child.kill();
  expect(await child.stdout.text()).toMatch(/`single` decode, tok\/s +\| [\d,.]+ \(/);
  expect(await child.exited).toBe(1);
});

test("engine is started, restarted and set against llama-server", async () => {
  const { report, code } = await benchBoth("--only", "engine,llama-server", "single", "memory", "ready");
  expect(report.failures).toEqual([]);
  expect(code).toBe(0);
  const compared = report.results.filter(({ ratio }: { ratio?: number }) => ratio !== undefined);
  expect(compared.map(({ figure }: Result) => figure)).toEqual(["decode", "first token", "PSS", "start to ready"]);
});

test("both servers copy a forced word, and report what a team's later turns computed again", async () => {
  const flags = ["--only", "engine,llama-server", "--no-warm-up", "--turns", "2", "--drop-replies"];
  const { report } = await benchBoth(...flags, "copy", "team2x100");
  expect(report.failures).toEqual([]);
  const medians = (name: string) =>
    report.results.flatMap(({ figure, median }: Result) => (figure === name ? median : []));
  expect(medians("decode")).toHaveLength(2);
  expect(medians("recomputed")).toEqual([0, 0]);
});

describe("beyond generation, both servers are timed", () => {
  async function figuresOf(flags: string, ...workloads: string[]) {
    const options = ["--only", "engine,llama-server", "--no-warm-up", "--flags", `-t 1 ${flags}`];
    const { report } = await benchBoth(...options, ...workloads);
    expect(report.failures).toEqual([]);
    return (name: string) => report.results.flatMap(({ figure, median }: Result) => (figure === name ? median : []));
  }

  test("on embeddings and on reranking", async () => {
    const [embedder, reranker] = [
      await syntheticModel("bert-base", { layers: 1 }),
      await syntheticModel("bert-base-reranker", { layers: 1 }),
    ];
    expect((await figuresOf(`-m ${embedder} --embeddings`, "embed4x8"))("request")).toHaveLength(2);
    expect((await figuresOf(`-m ${reranker} --reranking`, "rerank2"))("request")).toHaveLength(2);
  });

  test("on an image, with their CPU time", async () => {
    const flags = `-m ${await syntheticModel("mrope")} --mmproj ${await syntheticModel("mrope-projector")}`;
    const times = (await figuresOf(flags, "image512", "--cpu-time"))("CPU time");
    expect(times.filter((time: number) => time > 0)).toHaveLength(2);
  });

  test("on a schema, a load and a restore, of which llama-server computes only the new words", async () => {
    const figures = await figuresOf(`--slot-save-path ${scratchFolder()}`, "schema2", "load", "restore64");
    expect([...figures("whole reply"), ...figures("start to first token")]).toHaveLength(4);
    expect(figures("computed")[1]).toBeLessThan(24);
  });

  test("on a swap", async () => {
    const folder = scratchFolder();
    for (const name of ["a", "b"]) copyFileSync(await syntheticModel("dense"), join(folder, `${name}.gguf`));
    expect((await figuresOf(`--models-dir ${folder} --models-max 1`, "swap"))("first token")).toHaveLength(2);
  });
});

test("a team of one turn is refused", async () => {
  expect(await runEngine(["bench", "team2", "--turns", "1"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--turns"),
  });
});
