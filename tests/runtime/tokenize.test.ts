import { expect, test } from "bun:test";
import { join } from "node:path";
import fc from "fast-check";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { Metadata, typed } from "../../src/models/gguf/metadata.ts";
import { writeGguf } from "../../src/models/gguf/write.ts";
import { Vocabulary } from "../../src/models/synthetic/vocabulary.ts";
import { writeSynthetic } from "../../src/models/synthetic/write.ts";
import { Core } from "../../src/runtime/core/core.ts";
import { Model } from "../../src/runtime/core/model.ts";
import { embeddedRuntime } from "../../src/runtime/embedded.ts";
import { startPeer } from "../support/peer.ts";
import { scratchFolder } from "../support/scratch.ts";

const SOURCE = await pristineSource();
// It has no cased letter beyond ASCII, whose case llama-server does not know.
const UNITS = [..."aAsא日ア한1٣.'$/_ \t\r\n\u00a0\u0301😀"];
const core = new Core((await embeddedRuntime()).folder);
core.loadCpu();

/** One name for each kind of pre-tokenizer that llama.cpp has. */
const PRE_TOKENIZERS = new Map(
  (await Bun.file(join(SOURCE, "src/llama-vocab.cpp")).text())
    .matchAll(/tokenizer_pre == "([^"]+)"\)\s*\{[^}]*?pre_type = (\w+)/g)
    // That one belongs to a tokenizer of its own, which drops the spaces that this vocabulary would have to merge.
    .filter(([, name]) => name !== "whitespace")
    .map(([, name, kind]) => [kind, name]),
);

/** A model that merges any two bytes of `UNITS`, so that its tokens show where the text was split. */
async function modelWith(preTokenizer: string): Promise<string> {
  const metadata = new Metadata(Vocabulary.small().entries);
  const tokens = metadata.array("tokenizer.ggml.tokens");
  const bytes = [...new Set(Buffer.from(UNITS.join("")))].map((byte) => tokens[byte]);
  const merges = bytes.flatMap((first) => bytes.map((second) => `${first} ${second}`));
  const added = merges.map((merge) => merge.replace(" ", "")).filter((token) => !tokens.includes(token));
  const types = [...metadata.array("tokenizer.ggml.token_type"), ...added.map(() => 1)];
  metadata.set("tokenizer.ggml.pre", typed.string(preTokenizer));
  metadata.set("tokenizer.ggml.tokens", typed.array("string", [...tokens, ...added]));
  metadata.set("tokenizer.ggml.token_type", typed.array("i32", types));
  metadata.set("tokenizer.ggml.merges", typed.array("string", merges));
  const [vocabulary, path] = ["vocabulary.gguf", "model.gguf"].map((name) => join(scratchFolder(), name));
  await writeGguf(vocabulary, [...metadata], []);
  await writeSynthetic(path, "dense", { vocabulary });
  return path;
}

test("llama.cpp's source names the pre-tokenizers to test", () => {
  expect(PRE_TOKENIZERS.size).toBeGreaterThan(45);
});

// llama-server splits with std::regex, which overflows the stack on a long run.
test.each([...PRE_TOKENIZERS.values()])("%s gives llama-server's tokens, and takes long runs", async (name) => {
  const path = await modelWith(name);
  using model = Model.load(core, { path, devices: [], only: "vocabulary" });
  await using peer = await startPeer(["-m", path, "-c", "256", "--no-warmup"]);
  const run = fc.tuple(fc.constantFrom(...UNITS), fc.constantFrom(1, 1, 1, 2, 3, 4, 9));
  const runs = fc.sample(run, { seed: 16, numRuns: 1500 }).map(([unit, count]) => unit.repeat(count));
  const content = runs.join("") + UNITS.map((unit) => unit.repeat(600)).join("");
  expect(model.tokenize(content, false)).toEqual((await peer.json("/tokenize", { content })).tokens);

  for (const unit of ["a", "A", "1", " ", "\n", ".", "日"]) {
    const [short, long] = [600, 30_000].map((count) => model.tokenize(`${unit.repeat(count)}s`, false));
    expect(long.slice(0, 100)).toEqual(short.slice(0, 100).concat(long.slice(short.length, 100)));
    expect(long.length).toBeGreaterThanOrEqual(short.length);
  }
});

test.each(["deepseek-coder", "deepseek-llm", "falcon", "starcoder"])("%s gives its maker's tokens", async (name) => {
  const path = join(SOURCE, `models/ggml-vocab-${name}.gguf`);
  using model = Model.load(core, { path, devices: [], only: "vocabulary" });
  const texts = (await Bun.file(`${path}.inp`).text()).split("\n__ggml_vocab_test__\n").slice(0, -1);
  const expected = (await Bun.file(`${path}.out`).text()).split("\n").map((line) => line.trim());
  expect(texts.map((text) => model.tokenize(text, false).join(" "))).toEqual(expected.slice(0, -1));
});

test("each special token that llama.cpp finds by name has a bracket, as our patch of that search assumes", async () => {
  const source = await Bun.file(join(SOURCE, "src/llama-vocab.cpp")).text();
  const names = source.match(/(?<=\bt\.first == ")[^"]+/g);
  expect(names.length).toBeGreaterThan(50);
  expect(names.filter((name) => !/[<[]/.test(name))).toEqual([]);
});
