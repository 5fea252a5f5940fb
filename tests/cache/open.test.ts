import { expect, test } from "bun:test";
import { openPromptStore, type StoreOptions } from "../../src/cache/open.ts";
import { DEFAULT_SETTINGS } from "../../src/inference/settings.ts";
import { factsOf } from "../../src/models/facts.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { embeddedRuntime } from "../../src/runtime/embedded.ts";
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
    return await openPromptStore({ ...usual, warn: expect.unreachable, ...change });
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
