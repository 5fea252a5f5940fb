import { expect, test } from "bun:test";
import { join } from "node:path";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { readWarnings, unsupportedIn } from "../../src/runtime/core/log-text.ts";

const source = await pristineSource();

test.each([
  ["src/llama-model.cpp", "unknown model architecture: '"],
  ["ggml/src/gguf.cpp", "has invalid ggml type %d"],
  ["src/llama-context.cpp", '"%s: %s not supported, set to disabled\\n", func, probe.name'],
  ["src/llama-context.cpp", '/*.name             =*/ "Flash Attention over K/V rows"'],
])("the pinned %s still logs %s", async (file, text) => {
  expect((await Bun.file(join(source, file)).text()).includes(text)).toBe(true);
});

test("a failed load names what the runtime lacks", () => {
  expect(unsupportedIn("cannot load m.gguf: unknown model architecture: 'zaya'")).toEqual({
    kind: "architecture",
    name: "zaya",
  });
  expect(unsupportedIn("tensor 'a' has invalid ggml type 100. should be in [0, 42)")).toEqual({
    kind: "tensorType",
    id: 100,
  });
  expect(unsupportedIn("cannot load m.gguf: invalid magic")).toBeUndefined();
});

test("warnings tell whether attention fell back, and those that matter are passed on once each", () => {
  const degraded = "load: missing pre-tokenizer type, using: 'default'\n";
  const fallback = "resolve_fused_ops: Flash Attention over K/V rows not supported, set to disabled\n";
  expect(readWarnings(degraded + degraded + fallback)).toEqual({
    attentionFellBack: true,
    notable: ["missing pre-tokenizer type, using: 'default'"],
  });
  expect(readWarnings("")).toEqual({ attentionFellBack: false, notable: [] });
});
