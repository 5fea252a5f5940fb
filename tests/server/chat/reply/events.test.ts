import { expect, test } from "bun:test";
import fc from "fast-check";
import { type Reading, replyEvents } from "../../../../src/server/chat/reply/events.ts";
import { collect, EOS, IM_END, IM_START, runOf, vocabularyOf } from "../double.ts";

const SETTINGS = { seed: 10, numRuns: 500 };
const PLAIN: Reading = { promptTokens: 5, stops: [], preserved: new Set() };

const characters = fc.constantFrom("a", "b", "c", "\n", "é", "日", "😀", "😁", "\uFEFF", "\uFFFD");
const texts = fc.string({ unit: characters, maxLength: 40, size: "max" });
const stopLists = fc.array(fc.string({ unit: characters, minLength: 1, maxLength: 3 }), { maxLength: 4 });
const sizes = fc.array(fc.integer({ min: 1, max: 5 }), { minLength: 1 });
const brokenBytes = fc
  .array(
    fc.oneof(
      characters.map((each) => [...Buffer.from(each)]),
      fc.array(fc.integer({ min: 0x80, max: 0xff })),
    ),
  )
  .map((runs) => runs.flat());

function cut<T>(items: T[], lengths: number[]): T[][] {
  const groups: T[][] = [];
  for (let start = 0; start < items.length; start += groups.at(-1)?.length ?? 1) {
    groups.push(items.slice(start, start + (lengths[groups.length % lengths.length] ?? 1)));
  }
  return groups;
}

/** Reads `bytes` as tokens of the given lengths, in steps of the given sizes. */
function read(bytes: number[], tokenLengths: number[], stepSizes: number[], stops: string[] = []) {
  const words = cut(bytes, tokenLengths).map((word) => Uint8Array.from(word));
  const vocabulary = vocabularyOf([], words);
  const tokens = words.map((_, index) => vocabulary.size - words.length + index);
  return collect(replyEvents(runOf(cut([...tokens, EOS], stepSizes)), vocabulary, { ...PLAIN, stops }));
}

test("any bytes stream as whole characters, and add up to what decoding them at once gives", async () => {
  const property = fc.asyncProperty(brokenBytes, sizes, sizes, async (bytes, tokenLengths, stepSizes) => {
    const { content, events } = await read(bytes, tokenLengths, stepSizes);
    expect(content).toBe(Buffer.from(bytes).toString());
    expect(events.every((event) => event.type !== "content" || event.text.isWellFormed())).toBe(true);
  });
  await fc.assert(property, SETTINGS);
});

test("a reply ends before the first stop string to be completed, wherever tokens and steps divide it", async () => {
  const property = fc.asyncProperty(texts, stopLists, sizes, sizes, async (text, stops, tokenLengths, stepSizes) => {
    const { content, finish } = await read([...Buffer.from(text)], tokenLengths, stepSizes, stops);
    const prefixes = Array.from({ length: text.length + 1 }, (_, length) => text.slice(0, length));
    const stopped = prefixes.find((prefix) => stops.some((stop) => prefix.endsWith(stop)));
    const stop = stops.toSorted((a, b) => b.length - a.length).find((each) => stopped?.endsWith(each));
    expect(content).toBe(stop ? `${stopped?.slice(0, -stop.length)}` : text);
    expect(finish).toEqual(stop ? { reason: "stop_string", stop } : { reason: "end" });
  });
  await fc.assert(property, SETTINGS);
});

test("how tokens are grouped in steps changes neither the text nor the count", async () => {
  const property = fc.asyncProperty(brokenBytes, stopLists, sizes, sizes, async (bytes, stops, lengths, stepSizes) => {
    const { content, finish, usage } = await read(bytes, lengths, [1], stops);
    expect(await read(bytes, lengths, stepSizes, stops)).toMatchObject({ content, finish, usage });
  });
  await fc.assert(property, SETTINGS);
});

test("text is held back only while it may begin a stop string", async () => {
  const { events } = await read([...Buffer.from("xaby")], [1], [1], ["abc"]);
  const order = events.map((event) => (event.type === "content" ? event.text : event.type));
  expect(order).toEqual(["tokens", "x", "tokens", "tokens", "tokens", "aby", "tokens", "finish"]);
});

test("a stop string cancels the run before the last events are read", async () => {
  let cancelled = false;
  const run = runOf([[97, 98, 99], [100]], () => {
    cancelled = true;
  });
  const seen: [string, boolean][] = [];
  for await (const { type } of replyEvents(run, vocabularyOf(), { ...PLAIN, stops: ["b"] }))
    seen.push([type, cancelled]);
  expect(seen).toEqual([
    ["tokens", false],
    ["content", true],
    ["finish", true],
  ]);
});

test("control tokens are hidden unless preserved, and a run without an end token was cut off", async () => {
  const reading = { ...PLAIN, preserved: new Set([IM_END]) };
  const reply = await collect(replyEvents(runOf([[97, IM_START, 98, IM_END]]), vocabularyOf(), reading));
  expect(reply).toMatchObject({ content: "ab<|im_end|>", finish: { reason: "length" }, usage: { generatedTokens: 4 } });
});
