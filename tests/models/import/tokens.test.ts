// Each kind of tokenizer that engine imports, against `@huggingface/tokenizers` on the same `tokenizer.json`.
import { expect, test } from "bun:test";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { Vocabulary } from "../../../src/common/inference/vocabulary.ts";
import { Metadata, typed } from "../../../src/models/gguf/metadata.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { writeGguf } from "../../../src/models/gguf/write.ts";
import { Checkpoint } from "../../../src/models/import/checkpoint.ts";
import { entriesOf } from "../../../src/models/import/keys.ts";
import { convertTokenizer } from "../../../src/models/import/tokenizer/convert.ts";
import { normalizationOf, stepsTakenOver, tokenizerFactsOf } from "../../../src/models/normalization.ts";
import { Core } from "../../../src/runtime/core/core.ts";
import { Model } from "../../../src/runtime/core/model.ts";
import { embeddedRuntime } from "../../../src/runtime/embedded.ts";
import { Normalizer } from "../../../src/worker/normalizer.ts";
import { scratchFolder, startServer } from "../../support/engine.ts";
import { realModel } from "../../support/real-models.ts";
import { SAMPLES, TOKENIZERS } from "./sample-tokenizers.ts";

const core = new Core((await embeddedRuntime()).folder);
core.loadCpu();

/** Converts a tokenizer alone, and opens it as a worker does. */
async function imported(tokenizer) {
  const folder = scratchFolder();
  await Bun.write(join(folder, "tokenizer.json"), JSON.stringify(tokenizer));
  await Bun.write(join(folder, "tokenizer_config.json"), JSON.stringify({ unk_token: tokenizer.model.unk_token }));
  const ids = [...Object.values<number>(tokenizer.model.vocab), ...tokenizer.added_tokens.map(({ id }) => id)];
  const keys = await convertTokenizer(new Checkpoint(folder, folder), 1 + ids.reduce((a, b) => Math.max(a, b)), {});
  const path = join(folder, "vocabulary.gguf");
  await writeGguf(path, entriesOf({ "general.architecture": "llama", ...keys }), []);
  const rules = normalizationOf(tokenizerFactsOf((await readGguf(path, { vocabulary: false })).metadata));
  const model = Model.load(core, { path, devices: [], only: "vocabulary", metadataOverrides: stepsTakenOver(rules) });
  const normalizer = new Normalizer(rules, () => new Vocabulary(model.vocabulary()));
  const tokenize = (text: string) =>
    model.tokenize(normalizer.apply([{ kind: "text", text, special: true }])[0].text, true);
  return { tokenize, [Symbol.dispose]: () => model[Symbol.dispose]() };
}

test.each(Object.keys(TOKENIZERS))("%s tokenizes as its tokenizer.json does", async (name) => {
  const tokenizer = await TOKENIZERS[name]();
  const reference = new Tokenizer(tokenizer, {});
  using ours = await imported(tokenizer);
  const added = tokenizer.added_tokens.at(-1).content;
  const marked = [`${added}Hi`, `a \n${added}\n b${added} ${added}`, `${added}\u0338e\u0301`];
  const texts = [...SAMPLES, ...SAMPLES.map((text) => text.normalize("NFD")), ...marked];
  const differing = texts.filter(
    (text) => !Bun.deepEquals(ours.tokenize(text), reference.encode(text, { add_special_tokens: false }).ids),
  );
  expect(differing).toEqual([]);
});

test("a served model keeps the vowels of Korean and Hindi", async () => {
  await using server = await startServer(["-m", (await realModel("embedding")).path, "--embeddings"]);
  const { tokens } = await server.json("/tokenize", { content: "사과", add_special: true });
  expect(tokens).toEqual([101, 1461, 30006, 29991, 30012, 102]);
  const { data } = await server.json("/v1/embeddings", { input: ["사과", "수건", "दिन", "दान"] });
  expect(new Set(data.map(({ embedding }) => `${embedding}`)).size).toBe(4);
});

test("a Qwen file that does not mention NFC gets it, unless --override-kv turns it off", async () => {
  const facts = tokenizerFactsOf(new Metadata([["tokenizer.ggml.pre", typed.string("qwen2")]]));
  expect(normalizationOf(facts).form).toBe("nfc");
  const off = { key: "tokenizer.ggml.normalizer.nfc", type: "bool", value: "false" };
  expect(normalizationOf(facts, [off]).form).toBeUndefined();
});
