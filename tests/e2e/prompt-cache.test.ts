import { describe, expect, test } from "bun:test";
import { copyFileSync, existsSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { MiB } from "../../src/common/support/units.ts";
import { ENGINE, freePort, runEngine, scratchFolder, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { narrowModel } from "../support/narrow-models.ts";
import { tokensOf } from "../support/requests.ts";
import { begin, PROMPT_TOKENS, resume, TO_TAIL } from "../worker/cache/conversation.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const dense = await narrowModel("dense");

/** The last checkpoint lies 16 tokens before the prompt's end. */
const TO_CHECKPOINT = PROMPT_TOKENS - 16;

const QUANTIZED = ["-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on"];

/** A cache folder that holds the conversation "a". */
async function savedBy(model: string, ...flags: string[]) {
  const cache = cacheFolder();
  await using server = await cache.serve(model, ...flags);
  await begin(server, "a");
  return cache;
}

describe.each([
  ["dense", [], TO_TAIL],
  ["dense", ["-fa", "off"], TO_TAIL],
  ["dense", QUANTIZED, TO_TAIL],
  ["sliding", [], TO_CHECKPOINT],
  ["sliding", QUANTIZED, TO_CHECKPOINT],
  ["recurrent", [], TO_CHECKPOINT],
  ["hybrid", [], TO_CHECKPOINT],
  ["zaya", [], TO_CHECKPOINT],
  ["zamba2", [], TO_CHECKPOINT],
  ["hybrid", QUANTIZED, TO_CHECKPOINT],
  ["flash-next", QUANTIZED, TO_CHECKPOINT],
  ["deepseek4", [], TO_CHECKPOINT],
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

test("after each restart a conversation computes only its new tokens, and its outgrown tails are deleted", async () => {
  const cache = cacheFolder();
  const greedy = { n_predict: 8, temperature: 0, n_probs: 2, ignore_eos: true, return_tokens: true };
  const computed = [];
  let prompt = tokensOf("a", 600);
  for (const turn of ["b", "c", "d"]) {
    await using server = await cache.serve(dense);
    const reply = await server.json("/completion", { prompt, ...greedy });
    const uncached = await server.json("/completion", { prompt, ...greedy, cache_prompt: false });
    expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(uncached.completion_probabilities));
    computed.push(reply.timings.prompt_n);
    prompt = [...prompt, ...reply.tokens, ...tokensOf(turn, 20)];
  }
  // A reply's last token is first computed with the next turn.
  expect(computed).toEqual([600, 21, 21]);
  const ends = (await cache.files()).map(({ name }) => Number.parseInt(name, 10));
  expect(ends.sort()).toEqual([128, 256, 384, 512, 635, 640, 655, 663]);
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
  expect(await resume(next, "a")).toBe(PROMPT_TOKENS);
});

test.each([
  ["dense", [], TO_TAIL],
  ["dense", QUANTIZED, TO_TAIL],
  ["mrope", [], TO_TAIL],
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
    return (await resume(server, "a")) === TO_TAIL;
  });
  await server.stop();
  expect(existsSync(cache.prompts)).toBeFalse();
});

test("files and folders are private, and engine cache lists and clears them", async () => {
  const cache = await savedBy(dense);
  const files = await cache.files();
  const mode = (path: string) => statSync(path).mode & 0o777;
  const namespace = dirname(files[0].path);
  expect([...files.map(({ path }) => path), join(namespace, "about.json")].map(mode)).toEqual(Array(11).fill(0o600));
  expect([cache.prompts, namespace].map(mode)).toEqual([0o700, 0o700]);

  const bytes = files.reduce((sum, file) => sum + file.bytes, 0);
  const listed = JSON.parse((await runEngine(["cache", "--json"], cache)).stdout);
  expect(listed).toMatchObject({ bytes, entries: [{ model: dense, device: "cpu", blocks: 10, bytes }] });
  expect((await runEngine(["cache"], cache)).stdout).toContain(dense);
  expect((await runEngine(["cache", "clear"], cache)).code).toBe(0);
  expect(await cache.files()).toEqual([]);
});

test("a damaged block is a miss, those before it still count, and it is written again", async () => {
  const cache = await savedBy(dense);
  const [{ path }] = (await cache.files()).filter(({ name }) => name.startsWith("512-"));
  const file = readFileSync(path);
  writeFileSync(path, file.fill(0x3c, 5000, 6000));
  // The second server finds what the first saved, which has the next turn's 20 tokens too.
  for (const restored of [384, TO_TAIL + 20]) {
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
  expect(await restoredWith("-c", "2048", "-np", "2")).toBe(TO_TAIL);
  copyFileSync(await narrowModel("dense", { seed: 2 }), path);
  expect(await restoredWith()).toBe(0);
});

test("a conversation resumes with a copy of its model", async () => {
  const path = join(scratchFolder(), "moved.gguf");
  copyFileSync(dense, path);
  await using server = await (await savedBy(dense)).serve(path);
  expect(await resume(server, "a")).toBe(TO_TAIL);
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
  expect(await resume(server, "c")).toBe(TO_TAIL);
});
