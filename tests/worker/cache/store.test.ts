import { describe, expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { divide } from "../../../src/worker/cache/blocks.ts";
import { DiskTier } from "../../../src/worker/cache/disk.ts";
import { storedFiles } from "../../../src/worker/cache/folder.ts";
import { RamTier } from "../../../src/worker/cache/ram.ts";
import { PromptStore } from "../../../src/worker/cache/store.ts";
import { tokensOf } from "../../support/requests.ts";
import { scratchFolder } from "../../support/scratch.ts";

const BLOCK_BYTES = 200_000;
const LENGTH = 4 * 128;

/** A store with room for so many blocks in each tier, for prompts of four. */
function open(blocks: { ram: number; disk: number }, root = scratchFolder(), namespace = "namespace") {
  const limit = 1.06 * blocks.disk * BLOCK_BYTES;
  const disk = new DiskTier({
    root,
    namespace: Promise.resolve(namespace),
    requireCurrent() {},
    limit,
    about: { model: "model.gguf", device: "cpu" },
    onFailure: expect.unreachable,
  });
  const store = new PromptStore(false, new RamTier(blocks.ram * BLOCK_BYTES), disk);
  const contentOf = (name: string) => ({ tokens: tokensOf(name, LENGTH), spans: [] });
  const stateOf = (key: string) => Buffer.alloc(BLOCK_BYTES, key);
  // The pause gives each use a time of its own.
  const finish = () => store.settled().then(() => Bun.sleep(2));
  return {
    root,
    disk,
    store,
    async save(name: string) {
      for (const block of divide(contentOf(name), LENGTH)) store.write(block, stateOf(block.key));
      await finish();
    },
    /** How many blocks of a prompt come back. */
    async restore(name: string): Promise<number> {
      await store.settled();
      const found = store.blocksOf(contentOf(name), { from: 0, held: 0, limit: LENGTH });
      const sound = found.filter((block) => stateOf(block.key).equals(store.read(block) ?? Buffer.of()));
      await finish();
      return sound.length;
    },
  };
}

describe.each([
  ["RAM", { ram: 10, disk: 0 }],
  ["disk", { ram: 0, disk: 10 }],
])("a full tier in %s", (_, room) => {
  test("drops the end of the prompt that was used longest ago", async () => {
    const { save, restore } = open(room);
    await save("a");
    await save("b");
    await save("c");
    expect([await restore("a"), await restore("c"), await restore("b")]).toEqual([2, 4, 4]);
    await save("d");
    expect([await restore("a"), await restore("c"), await restore("b"), await restore("d")]).toEqual([0, 2, 4, 4]);
  });
});

test("the disk's limit is for all models together", async () => {
  const first = open({ ram: 0, disk: 6 });
  await first.save("a");
  await open({ ram: 0, disk: 6 }, first.root, "another").save("a");
  expect(await storedFiles(first.root)).toHaveLength(6);
  expect(await first.restore("a")).toBe(2);
});

test("what the disk has lost is written again from RAM when the prompt is used", async () => {
  const { root, save, restore } = open({ ram: 10, disk: 10 });
  await save("a");
  rmSync(root, { recursive: true });
  expect([await restore("a"), await restore("a")]).toEqual([4, 4]);
  expect(await open({ ram: 0, disk: 10 }, root).restore("a")).toBe(4);
});

describe("a prompt's tail", () => {
  const content = { tokens: tokensOf("a", 400), spans: [] };

  function saved(...tails: number[]) {
    const store = new PromptStore(false, new RamTier(100));
    const blocks = divide(content, 300, [], tails);
    for (const block of blocks) store.write(block, Uint8Array.of(1));
    return {
      store,
      blocks,
      kept: () => blocks.filter((block) => store.has(block)).map(({ end }) => end),
      found: (other = {}, from = 0, limit = 399) =>
        store.blocksOf({ ...content, ...other }, { from, held: from, limit }).map(({ end }) => end),
    };
  }

  test("follows the whole blocks, and is deleted once a longer one or the pool has passed it", () => {
    const { found, kept } = saved(200, 270, 300);
    expect(found({}, 0, 299)).toEqual([128, 256, 270]);
    expect(kept()).toEqual([128, 256, 270, 300]);
    expect(found({}, 260)).toEqual([300]);
    expect([found({}, 300), kept()]).toEqual([[], [128, 256, 300]]);
    expect([found({}, 301), kept()]).toEqual([[], [128, 256]]);
  });

  test("is neither found nor deleted under another salt, or by a prompt that differs in it", () => {
    const { found, kept } = saved(300);
    const tokens = content.tokens.with(299, content.tokens[299] + 1);
    expect([found({ salt: "x" }), found({ salt: "x" }, 350)]).toEqual([[], []]);
    expect([found({ tokens }), found({ tokens }, 350)]).toEqual([[128, 256], []]);
    expect(kept()).toEqual([128, 256, 300]);
  });

  test("is not used after a missing block", () => {
    const { store, blocks, found } = saved(300);
    store.discard(blocks[1]);
    expect(found()).toEqual([128]);
  });

  test("does not end inside an image", () => {
    const spans = [{ start: 280, cells: 20, positions: 5 }];
    expect(divide({ ...content, spans }, 300, [], [299]).at(-1)).toMatchObject({ start: 256, end: 280 });
  });
});

describe("the names of blocks", () => {
  const content = { tokens: Array.from({ length: 300 }, (_, index) => index), spans: [] };
  const nameAt = (end: number) =>
    `${end}-${new Bun.CryptoHasher("sha256")
      .update(Int32Array.from(content.tokens.slice(0, end)))
      .digest("hex")
      .slice(0, 32)}`;

  function found(names: string[], checkpointed: boolean, salt?: string): number[] {
    const ram = new RamTier(100);
    for (const name of names) ram.write(name, Uint8Array.of(1), 0);
    const store = new PromptStore(checkpointed, ram);
    return store.blocksOf({ ...content, salt }, { from: 0, held: 0, limit: 299 }).map(({ end }) => end);
  }

  test.each([
    ["cells alone", false, [nameAt(128), nameAt(256)], [128, 256]],
    ["checkpoints", true, [`${nameAt(128)}-cells`, `${nameAt(128)}-checkpoint`], [128, 128]],
  ])("are as documented for a model with %s, and a salted prompt has others", (_, checkpointed, names, ends) => {
    expect(found(names, checkpointed)).toEqual(ends);
    expect(found(names, checkpointed, "salt")).toEqual([]);
  });

  test("must say their kind for a model with checkpoints, or they are a miss", () => {
    expect(found([nameAt(128), nameAt(284)], true)).toEqual([]);
  });
});

test("blocks that came while the disk was far behind reach it later, from RAM", async () => {
  const { root, disk, store, save } = open({ ram: 10, disk: 10 });
  Object.defineProperty(disk, "unwrittenBytes", { value: 2 ** 31, configurable: true });
  await save("a");
  expect(await storedFiles(root)).toHaveLength(0);
  delete disk.unwrittenBytes;
  while (store.catchUp());
  await store.settled();
  expect(await open({ ram: 0, disk: 10 }, root).restore("a")).toBe(4);
});
