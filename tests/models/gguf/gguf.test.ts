import { describe, expect, test } from "bun:test";
import { readdirSync, renameSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { gguf } from "@huggingface/gguf";
import fc from "fast-check";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { UserError } from "../../../src/common/support/errors.ts";
import { type Entries, typed } from "../../../src/models/gguf/metadata.ts";
import { readGguf, readTensor } from "../../../src/models/gguf/read.ts";
import { writeGguf } from "../../../src/models/gguf/write.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { floats, stubModel } from "./files.ts";

test("a real vocabulary is written back byte for byte", async () => {
  const original = join(await pristineSource(), "models/ggml-vocab-qwen2.gguf");
  const copy = join(scratchFolder(), "copy.gguf");
  const { metadata } = await readGguf(original);
  expect(metadata.length("tokenizer.ggml.tokens")).toBe(151936);
  await writeGguf(copy, metadata, []);
  const bytes = await Bun.file(original).bytes();
  expect(Buffer.compare((await Bun.file(copy).bytes()).subarray(0, bytes.length), bytes)).toBe(0);
});

test("without its vocabulary a header is otherwise the same", async () => {
  const path = join(await pristineSource(), "models/ggml-vocab-qwen2.gguf");
  const [whole, light] = [await readGguf(path), await readGguf(path, { vocabulary: false })];
  expect([...light.metadata]).toEqual([...whole.metadata].filter(([, { type }]) => type !== "array"));
});

test("every type of value, and each tensor's data, is read as written and as another reader reads it", async () => {
  const metadata: Entries = [
    ["general.alignment", typed.u32(64)],
    ...(["u8", "u16", "u32", "u64"] as const).map((type): Entries[number] => [type, { type, value: 200 }]),
    ...(["i8", "i16", "i32", "i64", "f32", "f64"] as const).map((type): Entries[number] => [type, { type, value: -5 }]),
    ["bool", typed.bool(true)],
    ["texts", typed.array("string", ["crème", "", "\uFEFF🦙"])],
    ["long", typed.string("longer than the reader's window ".repeat(9000))],
    ["none", typed.array("i32", [])],
  ];
  const path = await stubModel({ metadata, tensors: [floats("a", 1, 2, 3), floats("b", 4)] });
  const ours = await readGguf(path);
  for (const [key, { value }] of metadata) expect(ours.metadata.get(key)?.value).toEqual(value);
  expect([...new Float32Array((await readTensor(ours.tensors[1])).buffer)]).toEqual([4]);

  const theirs = await gguf(path, { allowLocalFile: true });
  expect(theirs.metadata).toMatchObject({ u8: 200, i16: -5, i64: -5n, f64: -5, bool: true });
  expect(theirs.tensorInfos.map(({ offset }) => Number(theirs.tensorDataOffset + offset))).toEqual(
    ours.tensors.map(({ offset }) => offset),
  );
});

test("a tensor that gives the wrong amount of data leaves no file", async () => {
  const folder = scratchFolder();
  const writing = writeGguf(join(folder, "model.gguf"), [], [{ ...floats("a", 1), shape: [2] }]);
  await expect(writing).rejects.toThrow("a gave 4 bytes instead of 8");
  expect(readdirSync(folder)).toEqual([]);
});

test("a fork's own tensor type is read by its number", async () => {
  const path = await stubModel({ tensors: [floats("odd", 1, 2, 3, 4, 5, 6, 7, 8), floats("b", 4)] });
  const bytes = Buffer.from(await Bun.file(path).bytes());
  bytes.writeUInt32LE(100, bytes.indexOf("odd") + 3 + 4 + 8);
  await Bun.write(path, bytes);
  expect((await readGguf(path)).tensors[0]).toMatchObject({ type: "TYPE_100", bytes: 32 });
});

describe("shards", () => {
  function shards(): Promise<string[]> {
    const folder = scratchFolder();
    const shard = (number: number) =>
      stubModel(
        { metadata: [["split.count", { type: "u16", value: 2 }]], tensors: [floats(`t${number}`, number)] },
        join(folder, `m-0000${number}-of-00002.gguf`),
      );
    return Promise.all([shard(1), shard(2)]);
  }

  test("any shard names the whole model", async () => {
    const files = await shards();
    const model = await readGguf(files[1]);
    expect(model.files).toEqual(files);
    expect(model.tensors.map(({ file }) => file)).toEqual(files);
  });

  test("a missing or truncated shard is named", async () => {
    const [first, second] = await shards();
    truncateSync(second, Bun.file(second).size - 30);
    await expect(readGguf(first)).rejects.toThrow(`${second} is truncated`);
    rmSync(second);
    await expect(readGguf(first)).rejects.toThrow(`${second} is missing`);
  });

  test("a renamed shard is not taken for a whole model", async () => {
    const [first] = await shards();
    renameSync(first, `${first}.gguf`);
    await expect(readGguf(`${first}.gguf`)).rejects.toThrow("is one of 2 shards");
  });
});

test.each([
  ["", "is empty"],
  ["\n<!DOCTYPE html><title>404</title>", "is an HTML page"],
  ["version https://git-lfs.github.com/spec/v1\noid sha256:ab", "is a Git LFS pointer"],
  ['@\0\0\0\0\0\0\0{"__metadata__":{}}', "is a safetensors file"],
  ["Entry not found", "is not a GGUF file"],
  ["GGUF\x01\0\0\0", "is GGUF version 1"],
  ["GGUF\x03\0\0\0\x01", "is truncated inside its header"],
  [`GGUF\x03\0\0\0${"\x7f".repeat(16)}${"\0".repeat(100)}`, "has a damaged GGUF header"],
])("bad file %# is named for what it is", async (content, cause) => {
  const path = join(scratchFolder(), "model.gguf");
  await Bun.write(path, content);
  await expect(readGguf(path)).rejects.toThrow(`${path} ${cause}`);
});

test("a damaged header is read or refused, and never crashes the reader", async () => {
  const path = await stubModel({ metadata: [["texts", typed.array("string", ["a", "bc"])]] });
  const whole = await Bun.file(path).bytes();
  const damage = fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (at, byte) => {
    await Bun.write(path, whole.with(at, byte));
    await readGguf(path).catch((error) => expect(error).toBeInstanceOf(UserError));
  });
  await fc.assert(damage, { seed: 1, numRuns: 500 });
});
