import { expect, spyOn, test } from "bun:test";
import { appendFileSync, copyFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_SETTINGS } from "../../../src/common/inference/settings.ts";
import { MiB } from "../../../src/common/support/units.ts";
import { factsOf } from "../../../src/models/facts.ts";
import { typed } from "../../../src/models/gguf/metadata.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { embeddedRuntime } from "../../../src/runtime/embedded.ts";
import { storedFiles } from "../../../src/worker/cache/folder.ts";
import { openPromptStore, type StoreOptions, weightFilesOf } from "../../../src/worker/cache/open.ts";
import { WeightFile } from "../../../src/worker/cache/weight-file.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";

const gguf = await readGguf(await syntheticModel("dense"));
const target = { runtime: await embeddedRuntime(), profile: { name: "cpu" } };
const BLOCK = { kind: "cells", key: "key", start: 0, end: 128 } as const;

/** A store in a cache folder of the test's own. It swaps the environment, so two calls must not overlap. */
async function open(folder: string, change: Partial<StoreOptions>) {
  const { env } = process;
  process.env = { ...env, ENGINE_CACHE_DIR: folder };
  try {
    const settings = { ...DEFAULT_SETTINGS, path: gguf.files[0], cacheDisk: 1e6 };
    const usual = { settings, model: factsOf(gguf), target, ram: 0, checkpointed: false, contextSize: 4096 };
    const options = { ...usual, warn: expect.unreachable, ...change };
    return await openPromptStore({ ...options, weightFiles: weightFilesOf(options) });
  } finally {
    process.env = env;
  }
}

/** Whether what a store with the first options saved is found by one with the second. */
async function carriesOver(first: Partial<StoreOptions>, second: Partial<StoreOptions>) {
  const folder = scratchFolder();
  const store = await open(folder, first);
  store?.write(BLOCK, Uint8Array.of(1));
  await store?.settled();
  return (await open(folder, second))?.has(BLOCK);
}

/** The model under another name, padded to `bytes` if given. */
function copyOfModel(bytes?: number) {
  const path = join(scratchFolder(), "copy.gguf");
  copyFileSync(gguf.files[0], path);
  if (bytes) truncateSync(path, bytes);
  return factsOf({ ...gguf, files: [path] });
}

test("state carries over to a copy of the model", async () => {
  expect(await carriesOver({}, { model: copyOfModel() })).toBeTrue();
});

test("a start does not wait for large new weights to be read, and loses no write or erasure meanwhile", async () => {
  const folder = scratchFolder();
  const openCopy = () => open(folder, { model: copyOfModel(129 * MiB) });
  const first = await openCopy();
  first?.write(BLOCK, Uint8Array.of(1));
  await first?.settled();

  const second = await openCopy();
  expect(second?.has(BLOCK)).toBeFalse();
  await second?.settled();
  expect(second?.read(BLOCK)).toEqual(Uint8Array.of(1));

  const third = await openCopy();
  await third?.erase();
  await third?.settled();
  expect(await storedFiles(join(folder, "prompts"))).toEqual([]);
});

test("an erasure does not wait for the weights' hash, and holds though the process ends before that", async () => {
  const folder = scratchFolder();
  const first = await open(folder, { model: copyOfModel(129 * MiB) });
  first?.write(BLOCK, Uint8Array.of(1));
  await first?.settled();

  const model = copyOfModel(129 * MiB);
  {
    using _endless = spyOn(WeightFile.prototype, "digest").mockImplementation(() => new Promise(() => {}));
    const hashing = await open(folder, { model });
    await hashing?.erase("memory");
    await hashing?.erase("all");
  }
  const next = await open(folder, { model });
  await next?.settled();
  expect([next?.has(BLOCK), await storedFiles(join(folder, "prompts"))]).toEqual([false, []]);

  next?.write(BLOCK, Uint8Array.of(2));
  await next?.settled();
  expect((await open(folder, { model }))?.read(BLOCK)).toEqual(Uint8Array.of(2));
});

test("an erasure covers what the model saved under other settings, and spares other models", async () => {
  const folder = scratchFolder();
  const onVulkan = { target: { ...target, profile: { name: "vulkan" } } };
  const otherModel = { model: copyOfModel(MiB) };
  for (const options of [{}, onVulkan, otherModel]) {
    const store = await open(folder, options);
    store?.write(BLOCK, Uint8Array.of(1));
    await store?.settled();
  }
  const saved = () =>
    Array.fromAsync([{}, onVulkan, otherModel], async (options) => (await open(folder, options))?.has(BLOCK));

  await (await open(folder, {}))?.erase("memory");
  expect(await saved()).toEqual([true, true, true]);
  await (await open(folder, {}))?.erase("all");
  expect(await saved()).toEqual([false, false, true]);
});

test("nothing is saved once the loaded weights have been written to", async () => {
  const [folder, model, warnings] = [scratchFolder(), copyOfModel(), [] as string[]];
  const store = await open(folder, { model, warn: (message) => warnings.push(message) });
  appendFileSync(model.path, "more");
  store?.write(BLOCK, Uint8Array.of(1));
  await store?.settled();
  expect(await storedFiles(join(folder, "prompts"))).toEqual([]);
  expect(warnings).toEqual([`prompts are not being saved to disk: ${model.path} has changed since it was loaded`]);
});

test("state carries over to another context size, unless a LongRoPE model changes its factors there", async () => {
  gguf.metadata.set("qwen3.rope.scaling.original_context_length", typed.u32(4096));
  const model = factsOf({ ...gguf, tensors: [{ ...gguf.tensors[0], name: "rope_factors_long.weight" }] });
  expect(await carriesOver({}, { contextSize: 8192 })).toBeTrue();
  expect(await carriesOver({ model }, { model, contextSize: 2048 })).toBeTrue();
  expect(await carriesOver({ model }, { model, contextSize: 8192 })).toBeFalse();
});

test("what the split route computed is not found by a server without it, or with another runtime for it", async () => {
  const split = (runtimes: string) => {
    const prefill = { device: "hrx", minTokens: 1, runtimes };
    return { settings: { ...DEFAULT_SETTINGS, path: gguf.files[0], cacheDisk: 1e6, prefill } };
  };
  expect(await carriesOver(split("a"), split("a"))).toBeTrue();
  expect(await carriesOver(split("a"), split("b"))).toBeFalse();
  expect(await carriesOver(split("a"), {})).toBeFalse();
});

test("state does not carry over to another runtime or device", async () => {
  const runtime = { ...target.runtime, manifest: { ...target.runtime.manifest, hash: "another" } };
  expect(await carriesOver({}, { target: { ...target, runtime } })).toBeFalse();
  expect(await carriesOver({}, { target: { ...target, profile: { name: "vulkan" } } })).toBeFalse();
});
