import { expect, test } from "bun:test";
import { copyFileSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Server, scratchFolder, startServer, until } from "../support/engine.ts";
import { healthOf, signalWorker } from "../support/processes.ts";
import { stream, tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const [first, second] = [await syntheticModel("dense"), await syntheticModel("dense", { seed: 2 })];
const FLAGS = ["--device", "cpu", "-c", "8192", "--cache-disk", "64"];
const GREEDY = { prompt: tokensOf("changed", 600), n_predict: 12, temperature: 0 };

async function serveCopy(model: string, ...flags: string[]) {
  const path = join(scratchFolder(), "model.gguf");
  copyFileSync(model, path);
  const env = { ENGINE_CACHE_DIR: scratchFolder() };
  return Object.assign(await startServer(["-m", path, ...FLAGS, ...flags], { env }), { path });
}

async function ask(server: Server) {
  const { content, timings } = await server.json("/completion", GREEDY);
  return { content, cached: timings.cache_n };
}

/** What the second model says to a prompt that it has never seen. */
const fresh = await (async () => {
  await using server = await serveCopy(second);
  return await ask(server);
})();

test("a file overwritten with cp is served as a new model, and half a copy is refused", async () => {
  await using server = await serveCopy(first);
  expect((await ask(server)).content).not.toBe(fresh.content);
  writeFileSync(server.path, readFileSync(second).subarray(0, 100_000));
  const refused = await server.post("/completion", GREEDY);
  expect([refused.status, await refused.text()]).toEqual([503, expect.stringContaining("is truncated")]);
  copyFileSync(second, server.path);
  expect(await ask(server)).toEqual(fresh);
  expect(server.log()).toContain(`unloaded model because ${server.path} was overwritten`);
});

test.each([
  ["emptied first", "w"],
  ["never shorter", "r+"],
])("a stream ends with an error when its weights are written to, %s", async (_, flag) => {
  await using server = await serveCopy(first);
  const { begun, done } = stream(server, { prompt: "Hello" });
  await begun;
  writeFileSync(server.path, readFileSync(second), { flag });
  expect((await done).error).toContain("was overwritten while it was loaded");
  expect(await healthOf(server)).toBe("200 ok");
  expect(await ask(server)).toEqual(fresh);
});

test("a file replaced with mv is served on, and a restart loads the new one as a new model", async () => {
  await using server = await serveCopy(first);
  const { content } = await ask(server);
  copyFileSync(second, `${server.path}.new`);
  renameSync(`${server.path}.new`, server.path);
  expect((await ask(server)).content).toBe(content);

  const { begun, done } = stream(server, { prompt: "Hello" });
  await begun;
  await signalWorker(server, "SIGKILL");
  expect((await done).error).toContain("was replaced while it was loaded");
  expect(await ask(server)).toEqual(fresh);
});

test("a deleted file is served on, and another of its name ends a worker's wait for it", async () => {
  await using server = await serveCopy(first);
  rmSync(server.path);
  expect((await ask(server)).content).not.toBe(fresh.content);
  await signalWorker(server, "SIGKILL");
  await until(async () => (await healthOf(server)) === "503 failed");
  copyFileSync(second, server.path);
  await until(async () => (await healthOf(server)) === "200 ok");
  expect(await ask(server)).toEqual(fresh);
});
