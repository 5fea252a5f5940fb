import { describe, expect, test } from "bun:test";
import { copyFileSync, existsSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { MiB } from "../../src/common/support/units.ts";
import { ENGINE, freePort, runEngine, scratchFolder, until } from "../support/engine.ts";
import { narrowModel } from "../support/narrow-models.ts";
import { tokensOf } from "../support/requests.ts";
import { begin, PROMPT_TOKENS, resume } from "../worker/cache/conversation.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const dense = await narrowModel("dense");

/** Whole blocks of 128 tokens, or up to the checkpoint 16 tokens before the prompt's end. */
const [IN_BLOCKS, TO_CHECKPOINT] = [1024, PROMPT_TOKENS - 16];

const QUANTIZED = ["-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on"];

/** A cache folder that holds the conversation "a". */
async function savedBy(model: string, ...flags: string[]) {
  const cache = cacheFolder();
  await using server = await cache.serve(model, ...flags);
  await begin(server, "a");
  return cache;
}

describe.each([
  ["dense", [], IN_BLOCKS],
  ["dense", ["-fa", "off"], IN_BLOCKS],
  ["dense", QUANTIZED, IN_BLOCKS],
  ["sliding", [], TO_CHECKPOINT],
  ["sliding", QUANTIZED, TO_CHECKPOINT],
  ["recurrent", [], TO_CHECKPOINT],
  ["hybrid", [], TO_CHECKPOINT],
  ["zaya", [], TO_CHECKPOINT],
  ["zamba2", [], TO_CHECKPOINT],
  ["hybrid", QUANTIZED, TO_CHECKPOINT],
] as const)("a conversation with a %s model and %j", (shape, flags, stored) => {
  // Rounding to 8 bits magnifies what the shape of a batch changes.
  const tolerance = flags === QUANTIZED ? 0.15 : undefined;

  test("comes back from RAM after it has left the pool, and from disk after a restart", async () => {
    const model = await narrowModel(shape);
    const cache = cacheFolder();
    await using first = await cache.serve(model, ...flags);
    await begin(first, "a");
    const saved = async () =>
      (await cache.files()).some(({ name }) => RegExp(`^${stored}-\\w+(-checkpoint)?\\.kv$`).test(name));
    await until(saved);
    await begin(first, "b");
    // With its files emptied, only RAM can have the conversation.
    const files = (await cache.files()).map(({ path }) => path);
    for (const path of files) truncateSync(path);
    expect(await resume(first, "a", tolerance)).toBe(stored);

    await begin(first, "c");
    await first.stop();
    await using second = await cache.serve(model, ...flags);
    expect(await resume(second, "c", tolerance)).toBe(stored);
  });
});

test("under --no-cache-prompt only a request that asks for it leaves its prompt on the disk", async () => {
  const cache = await savedBy(dense, "--no-cache-prompt");
  expect(await cache.files()).toEqual([]);
  await using server = await cache.serve(dense, "--no-cache-prompt");
  await server.json("/completion", { prompt: tokensOf("a", PROMPT_TOKENS), n_predict: 1, cache_prompt: true });
  await server.stop();
  expect(await cache.files()).not.toBeEmpty();
});

test("a server whose terminal is closed saves its prompts, though it can no longer write its log", async () => {
  const [cache, port] = [cacheFolder(), freePort()];
  const flags = ["-m", dense, "--device", "cpu", "-c", "1280", "-np", "1", "--cache-disk", "256", "--port", `${port}`];
  let screen = "";
  await using child = Bun.spawn([ENGINE, ...flags], {
    env: { ...process.env, ...cache.env },
    terminal: { data: (_, bytes) => (screen += Buffer.from(bytes)) },
  });
  await until(() => screen.includes("serving"));
  const body = JSON.stringify({ prompt: tokensOf("a", PROMPT_TOKENS), n_predict: 1 });
  await fetch(`http://127.0.0.1:${port}/completion`, { method: "POST", body });
  child.terminal.close();
  expect(await child.exited).toBe(0);
  await using next = await cache.serve(dense);
  expect(await resume(next, "a")).toBe(IN_BLOCKS);
});

test.each([
  ["dense", [], IN_BLOCKS],
  ["dense", QUANTIZED, IN_BLOCKS],
  ["mrope", [], IN_BLOCKS],
  ["hybrid", [], TO_CHECKPOINT],
  ["zamba2", [], TO_CHECKPOINT],
] as const)(
  "a %s model with %j saves the same blocks in either layout of the KV cache",
  async (shape, flags, stored) => {
    const model = await narrowModel(shape);
    const [onePool, ownPools] = [flags, [...flags, "--no-kv-unified", "-np", "2", "-c", "2560"]];
    for (const [saving, restoring] of [
      [onePool, ownPools],
      [ownPools, onePool],
    ]) {
      await using server = await (await savedBy(model, ...saving)).serve(model, ...restoring);
      // The conversation then goes to a slot that is not the first.
      await begin(server, "b");
      expect(await resume(server, "a", flags === QUANTIZED ? 0.15 : undefined)).toBe(stored);
    }
  },
);

test("with --cache-disk 0 nothing is written, and RAM still restores", async () => {
  const cache = cacheFolder();
  await using server = await cache.serve(dense, "--cache-disk", "0");
  // Saving waits for a pause, and nothing outside shows when it is done.
  await until(async () => {
    await begin(server, "a");
    await Bun.sleep(500);
    await begin(server, "b");
    return (await resume(server, "a")) === IN_BLOCKS;
  });
  await server.stop();
  expect(existsSync(cache.prompts)).toBeFalse();
});

test("files and folders are private, and engine cache lists and clears them", async () => {
  const cache = await savedBy(dense);
  const files = await cache.files();
  const mode = (path: string) => statSync(path).mode & 0o777;
  const namespace = dirname(files[0].path);
  expect([...files.map(({ path }) => path), join(namespace, "about.json")].map(mode)).toEqual(Array(9).fill(0o600));
  expect([cache.prompts, namespace].map(mode)).toEqual([0o700, 0o700]);

  const bytes = files.reduce((sum, file) => sum + file.bytes, 0);
  const listed = JSON.parse((await runEngine(["cache", "--json"], cache)).stdout);
  expect(listed).toMatchObject({ bytes, entries: [{ model: dense, device: "cpu", blocks: 8, bytes }] });
  expect((await runEngine(["cache"], cache)).stdout).toContain(dense);
  expect((await runEngine(["cache", "clear"], cache)).code).toBe(0);
  expect(await cache.files()).toEqual([]);
});

test("a damaged block is a miss, those before it still count, and it is written again", async () => {
  const cache = await savedBy(dense);
  const [{ path }] = (await cache.files()).filter(({ name }) => name.startsWith("512-"));
  const file = readFileSync(path);
  writeFileSync(path, file.fill(0x3c, 5000, 6000));
  for (const restored of [384, IN_BLOCKS]) {
    await using server = await cache.serve(dense);
    expect(await resume(server, "a")).toBe(restored);
  }
});

test("a truncated checkpoint is a miss", async () => {
  const hybrid = await narrowModel("hybrid");
  const cache = await savedBy(hybrid);
  for (const { path, bytes } of await cache.files()) if (path.includes("-checkpoint")) truncateSync(path, bytes - 1);
  await using server = await cache.serve(hybrid);
  expect(await resume(server, "a")).toBe(0);
});

test("what other settings or other weights under the same name saved is a miss", async () => {
  const path = join(scratchFolder(), "model.gguf");
  copyFileSync(dense, path);
  const cache = await savedBy(path);
  const restoredWith = async (...flags: string[]) => {
    await using server = await cache.serve(path, ...flags);
    return await resume(server, "a");
  };
  expect(await restoredWith("--rope-freq-base", "5000")).toBe(0);
  expect(await restoredWith("-ctk", "f32")).toBe(0);
  expect(await restoredWith("-c", "2048", "-np", "2")).toBe(IN_BLOCKS);
  copyFileSync(await narrowModel("dense", { seed: 2 }), path);
  expect(await restoredWith()).toBe(0);
});

test("a conversation resumes with a copy of its model", async () => {
  const path = join(scratchFolder(), "moved.gguf");
  copyFileSync(dense, path);
  await using server = await (await savedBy(dense)).serve(path);
  expect(await resume(server, "a")).toBe(IN_BLOCKS);
});

test("the disk stays within --cache-disk, and keeps the latest conversation", async () => {
  const cache = cacheFolder();
  for (const name of ["a", "b", "c"]) {
    await using server = await cache.serve(dense, "--cache-disk", "2");
    await begin(server, name);
    await server.stop();
    expect((await cache.files()).reduce((sum, { bytes }) => sum + bytes, 0)).toBeWithin(MiB, 2 * MiB + 1);
  }
  await using server = await cache.serve(dense, "--cache-disk", "2");
  expect(await resume(server, "c")).toBe(IN_BLOCKS);
});
