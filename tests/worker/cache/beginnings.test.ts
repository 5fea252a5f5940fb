import { expect, test } from "bun:test";
import { divide } from "../../../src/worker/cache/blocks.ts";
import { DiskTier } from "../../../src/worker/cache/disk.ts";
import { storedFiles } from "../../../src/worker/cache/folder.ts";
import { RamTier } from "../../../src/worker/cache/ram.ts";
import { PromptStore } from "../../../src/worker/cache/store.ts";
import { tokensOf } from "../../support/requests.ts";
import { scratchFolder } from "../../support/scratch.ts";

const BLOCK_BYTES = 1000;
const landmarks = { shared: 700, beginnings: [600] };
const contentOf = (name: string) => ({ tokens: tokensOf(name, 800), spans: [], landmarks });
const blocksOf = (name: string) => divide(contentOf(name), 600, [600]);

/** A store whose RAM has room to preload one beginning of six blocks, and not two. */
async function open(root: string) {
  const about = { model: "model.gguf", device: "cpu" };
  const options = { root, about, limit: 1e6, requireCurrent() {}, onFailure: expect.unreachable };
  const ram = new RamTier(9 * BLOCK_BYTES);
  const store = new PromptStore(true, ram, new DiskTier({ ...options, namespace: Promise.resolve("namespace") }));
  await store.settled();
  return { ram, store };
}

/** A folder in which a worker has saved and used these beginnings, in this order. */
async function used(...names: string[]) {
  const root = scratchFolder();
  const { store } = await open(root);
  for (const name of names) {
    store.blocksOf(contentOf(name), { from: 0, held: 0, limit: 799 });
    for (const block of blocksOf(name)) store.write(block, Buffer.alloc(BLOCK_BYTES));
    await store.settled();
  }
  return root;
}

test("a new worker reads the most used beginning into RAM, once it is idle", async () => {
  const { ram, store } = await open(await used("rare", "usual", "usual", "latest"));
  let idle = false;
  const preloaded = store.beginnings.preload(() => idle);
  await Bun.sleep(20);
  expect([...ram.names()]).toEqual([]);
  idle = true;
  await Promise.all([preloaded, Bun.sleep(150)]);
  expect([...ram.names()]).toEqual(blocksOf("usual").map(({ end, key, kind }) => `${end}-${key}-${kind}`));
});

test("an erasure ends the reading, and deletes the list too", async () => {
  const root = await used("usual");
  const { ram, store } = await open(root);
  await Promise.all([store.beginnings.preload(() => true), store.erase()]);
  expect([[...ram.names()], await storedFiles(root)]).toEqual([[], []]);
});
