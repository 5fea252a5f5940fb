import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, statSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { weightCacheOf } from "../../src/cli/node/weight-cache.ts";
import { MiB } from "../../src/common/support/units.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { startServer } from "../support/engine.ts";
import { flagsOf, greedy, startNode } from "../support/nodes.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const model = await syntheticModel("dense");

function nodeCache() {
  const { env } = cacheFolder();
  const folder = join(env.ENGINE_CACHE_DIR, "node");
  const files = () =>
    readdirSync(folder)
      .map((name) => join(folder, name))
      .sort();
  return { env, folder, files, bytes: () => files().reduce((sum, file) => sum + statSync(file).size, 0) };
}

async function replyOn(node: { endpoint: string }) {
  await using server = await startServer(flagsOf(model, node));
  return await greedy(server);
}

test("a node stores nothing but the model's tensors, and replaces those that are cut short or damaged", async () => {
  const cache = nodeCache();
  await using node = await startNode([], cache);
  const reply = await replyOn(node);
  const stored = cache.files().map((file) => readFileSync(file));
  const file = readFileSync(model);
  const tensors = (await readGguf(model)).tensors.map(({ offset, bytes }) => file.subarray(offset, offset + bytes));
  expect(stored.length).toBeGreaterThan(3);
  expect(stored.filter((bytes) => !tensors.some((tensor) => tensor.equals(bytes)))).toEqual([]);

  const [cut, empty, damaged] = cache.files();
  truncateSync(cut, stored[0].length / 2);
  truncateSync(empty, 0);
  writeFileSync(damaged, stored[2].toReversed());
  expect(await replyOn(node)).toEqual(reply);
  expect(cache.files().map((each) => readFileSync(each))).toEqual(stored);
});

test("within its bound a node evicts what was used longest ago, and keeps a part of a model that is too large", async () => {
  const cache = nodeCache();
  const bound = Math.ceil(Bun.file(model).size / MiB);
  const [older, newer] = ["older", "newer"].map((name) => join(cache.folder, name));
  await Bun.write(older, Buffer.alloc(MiB));
  await Bun.write(newer, Buffer.alloc(MiB));
  utimesSync(older, 1, 1);
  {
    await using node = await startNode(["--cache-disk", `${bound + 1}`], cache);
    await replyOn(node);
    expect([older, newer].map(existsSync)).toEqual([false, true]);
  }

  await using node = await startNode(["--cache-disk", "1"], cache);
  expect(cache.bytes()).toBeLessThanOrEqual(MiB);
  await replyOn(node);
  const identities = () => cache.files().map((file) => `${file} ${statSync(file).birthtimeMs}`);
  const kept = identities();
  await replyOn(node);
  expect(identities()).toEqual(kept);
  expect(cache.bytes()).toBeWithin(MiB / 2, MiB + 1);
});

test.each([
  [{ cache: false }, "built-in"],
  [{ cacheBytes: 0 }, "built-in"],
  [{}, "added"],
])("with %j a node on the %s runtime keeps no weights", async (flags, runtime) => {
  expect(await weightCacheOf(flags, runtime)).toBeUndefined();
});

test("a bound that an added runtime would ignore is refused", () => {
  expect(weightCacheOf({ cacheBytes: MiB }, "added")).rejects.toThrow("--cache-disk cannot be kept to");
});
