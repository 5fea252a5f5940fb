import { describe, expect, test } from "bun:test";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runEngine, scratchFolder, startServer, until } from "../support/engine.ts";
import { signalWorker, untilHealth } from "../support/processes.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { begin, resume, TO_TAIL } from "../worker/cache/conversation.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const dense = await syntheticModel("dense");

/** A file system of its own, where the tests have the right to mount one. */
function tmpfs(options: string) {
  const path = scratchFolder();
  if (!Bun.which("mount") || !Bun.spawnSync(["mount", "-t", "tmpfs", "-o", options, "tmpfs", path]).success) return;
  return { path, [Symbol.dispose]: () => void Bun.spawnSync(["umount", "--lazy", path]) };
}

function canMount(): boolean {
  using trial = tmpfs("size=4k");
  return trial !== undefined;
}

/** Serves, replaces a worker and stops, with no more than a warning, and leaves no temporary folder. */
async function expectToServeWithout(folder: string): Promise<void> {
  const env = { ENGINE_CACHE_DIR: folder, TMPDIR: scratchFolder() };
  await using server = await startServer(["-m", dense, "-c", "1280", "--cache-disk", "256"], { env });
  await begin(server, "a");
  await signalWorker(server, "SIGKILL");
  await untilHealth(server, "503 recovering");
  await server.json("/v1/chat/completions", { messages: [{ role: "user", content: "Hi" }], max_tokens: 1 });
  await begin(server, "a");
  await server.stop();
  expect(server.child.exitCode).toBe(0);
  expect(server.log()).toContain("the cache folder cannot be written");
  expect(server.log()).not.toContain("error");
  expect(readdirSync(env.TMPDIR)).toEqual([]);
}

describe("it costs only the cache when its folder", () => {
  test("cannot be made", async () => {
    const file = join(scratchFolder(), "file");
    writeFileSync(file, "");
    await expectToServeWithout(join(file, "cache"));
  });

  test.skipIf(!canMount()).each(["ro", "size=64k"])("is on a disk mounted with %s", async (options) => {
    using disk = tmpfs(options);
    await expectToServeWithout(`${disk?.path}`);
  });

  test.skipIf(!canMount())("fills up while prompts are saved", async () => {
    using disk = tmpfs("size=512k");
    const cache = cacheFolder(disk?.path);
    await using server = await cache.serve(dense);
    await begin(server, "a");
    await until(() => server.log().includes("prompts are not being saved to disk"));
    await begin(server, "b");
    expect(await resume(server, "a")).toBeGreaterThan(0);
    await server.stop();
    expect(server.log().match(/not being saved/g)).toHaveLength(1);
    expect((await cache.files()).map(({ name }) => name)).not.toContainEqual(expect.stringContaining("partial"));
  });

  test("is cleared under a running server, which then saves the conversation anew", async () => {
    const cache = cacheFolder();
    await using first = await cache.serve(dense);
    await begin(first, "a");
    await until(async () => (await cache.files()).filter(({ name }) => name.endsWith(".kv")).length === 10);
    await runEngine(["cache", "clear"], cache);
    while ((await cache.files()).length === 0) await begin(first, "a");
    await first.stop();
    expect((await runEngine(["cache"], cache)).stdout).toContain(dense);
    await using second = await cache.serve(dense);
    expect(await resume(second, "a")).toBe(TO_TAIL);
  });

  test("is deleted whole under a running server, whose worker then has to be replaced", async () => {
    const env = { ENGINE_CACHE_DIR: scratchFolder() };
    await using server = await startServer(["-m", dense, "--device", "cpu", "-c", "1280"], { env });
    rmSync(env.ENGINE_CACHE_DIR, { recursive: true });
    await signalWorker(server, "SIGKILL");
    await untilHealth(server, "503 recovering");
    await server.json("/v1/chat/completions", { messages: [{ role: "user", content: "Hi" }], max_tokens: 1 });
  });
});

test("two instances share a new cache folder, and a third finds what both saved", async () => {
  const env = { ENGINE_CACHE_DIR: scratchFolder() };
  const serve = () => startServer(["-m", dense, "--device", "cpu", "-c", "4096", "--cache-disk", "256"], { env });
  const logs = ["a", "b"].map(async (name) => {
    await using server = await serve();
    await begin(server, "both");
    await begin(server, name);
    await server.stop();
    return server.log();
  });
  for (const log of await Promise.all(logs)) expect(log).not.toContain("warning");
  for (const name of ["a", "b", "both"]) {
    await using server = await serve();
    expect(await resume(server, name)).toBe(TO_TAIL);
  }
});
