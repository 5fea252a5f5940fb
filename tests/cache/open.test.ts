import { expect, test } from "bun:test";
import { appendFileSync, copyFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { storedFiles } from "../../src/cache/folder.ts";
import { openPromptStore, type StoreOptions, weightFilesOf } from "../../src/cache/open.ts";
import { DEFAULT_SETTINGS } from "../../src/inference/settings.ts";
import { factsOf } from "../../src/models/facts.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { embeddedRuntime } from "../../src/runtime/embedded.ts";
import { MiB } from "../../src/support/units.ts";
import { scratchFolder } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const gguf = await readGguf(await syntheticModel("dense"));
const target = { runtime: await embeddedRuntime(), profile: { name: "cpu" } };
const BLOCK = { key: "key", start: 0, end: 128 };

/** A store in a cache folder of the test's own. */
async function open(folder: string, change: Partial<StoreOptions>) {
  const { env } = process;
  process.env = { ...env, ENGINE_CACHE_DIR: folder };
  try {
    const settings = { ...DEFAULT_SETTINGS, path: gguf.files[0], cacheDisk: 1e6 };
    const usual = { settings, model: factsOf(gguf), target, ram: 0, snapshots: false, contextSize: 4096 };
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

  await (await openCopy())?.erase();
  expect(await storedFiles(join(folder, "prompts"))).toEqual([]);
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

test("state does not carry over to another runtime or device", async () => {
  const runtime = { ...target.runtime, manifest: { ...target.runtime.manifest, hash: "another" } };
  expect(await carriesOver({}, { target: { ...target, runtime } })).toBeFalse();
  expect(await carriesOver({}, { target: { ...target, profile: { name: "vulkan" } } })).toBeFalse();
});
