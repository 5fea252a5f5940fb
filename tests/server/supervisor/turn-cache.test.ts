import { expect, test } from "bun:test";
import { join } from "node:path";
import fc from "fast-check";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { Vocabulary } from "../../../src/common/inference/vocabulary.ts";
import { Core } from "../../../src/runtime/core/core.ts";
import { Model } from "../../../src/runtime/core/model.ts";
import { embeddedRuntime } from "../../../src/runtime/embedded.ts";
import { TurnCache } from "../../../src/server/supervisor/turn-cache.ts";

const SOURCE = await pristineSource();
const core = new Core((await embeddedRuntime()).folder);
core.loadCpu();

const text = (content: string, special = true) => ({ kind: "text", text: content, special });

/** A cache on one of llama.cpp's vocabularies. An image is one cell here, which tells the position that it was given. */
function cacheOn(name: string) {
  const model = Model.load(core, {
    path: join(SOURCE, `models/ggml-vocab-${name}.gguf`),
    devices: [],
    only: "vocabulary",
  });
  const asked: string[] = [];
  async function anew(parts, addSpecial: boolean, start = 0) {
    const { before, after } = addSpecial ? model.frame() : { before: [], after: [] };
    const prompt = { tokens: [...before], images: [] };
    for (const part of parts) {
      if (part.kind === "image") prompt.images.push({ start: prompt.tokens.length });
      prompt.tokens.push(
        ...(part.kind === "image" ? [-1 - start - prompt.tokens.length] : model.tokenize(part.text, part.special)),
      );
    }
    asked.push(parts.map((part) => part.text).join(""));
    return { ...prompt, tokens: [...prompt.tokens, ...after] };
  }
  const vocabulary = new Vocabulary(model.vocabulary());
  return {
    cache: new TurnCache(vocabulary, anew),
    anew,
    asked,
    vocabulary,
    [Symbol.dispose]: () => model[Symbol.dispose](),
  };
}

test.each(["qwen35", "gemma-4", "llama-bpe", "llama-spm", "phi-3", "gpt-2", "bert-bge"])(
  "on %s's vocabulary, growing and edited conversations get the tokens of the whole text",
  async (name) => {
    using opened = cacheOn(name);
    const { cache, anew, vocabulary } = opened;
    const controls = [...vocabulary.table.flags.keys()].filter((token) => vocabulary.isControl(token));
    const ends = controls.filter((token) => vocabulary.isEnd(token));
    const spellings = [...ends, ...ends, ...controls.slice(0, 3)].map((token) => vocabulary.text([token]));
    const piece = fc.constantFrom(...spellings, ..."a <|>\n日", "  ", "word");
    const words = fc.array(piece, { minLength: 1, maxLength: 8 }).map((pieces) => pieces.join(""));
    const part = fc.oneof(
      { weight: 10, arbitrary: words.map((each) => text(each)) },
      { weight: 2, arbitrary: words.map((each) => text(each, false)) },
      { weight: 1, arbitrary: fc.constant({ kind: "image" }) },
    );
    const edit = fc.record({ dropped: fc.constantFrom(0, 0, 1, 3), part, joins: fc.boolean(), framed: fc.boolean() });
    const property = fc.asyncProperty(fc.array(edit, { minLength: 8, maxLength: 12 }), async (edits) => {
      let parts = [];
      for (const { dropped, part, joins, framed } of edits) {
        parts = parts.slice(0, Math.max(0, parts.length - dropped));
        const last = joins && part.special && parts.at(-1)?.special ? parts.pop() : undefined;
        parts.push(last ? text(last.text + part.text) : part);
        expect(await cache.tokenize(parts, framed, { start: 2 })).toEqual(await anew(parts, framed, 2));
      }
    });
    await fc.assert(property, { seed: 5, numRuns: 40 });
  },
);

test("only the text after the last known turn is tokenized, but all of it under another salt or after clearing", async () => {
  using opened = cacheOn("qwen35");
  const { cache, asked } = opened;
  const first = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n";
  const second = `${first}Hi<|im_end|>\n`;
  const tokenized = async (prompt: string, cacheSalt: string) => {
    await cache.tokenize([text(prompt)], true, { cacheSalt });
    return asked.at(-1);
  };
  expect(await tokenized(first, "one")).toBe(first);
  expect(await tokenized(second, "one")).toBe("<|im_end|>\n<|im_start|>assistant\nHi<|im_end|>\n");
  expect(await tokenized(second, "other")).toBe(second);
  cache.clear();
  expect(await tokenized(second, "one")).toBe(second);
});
