import { expect, test } from "bun:test";
import { linkSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { floats, stubModel } from "../models/gguf/files.ts";
import { startServer } from "../support/engine.ts";

test.each(["/v1/models", "/api/tags"])(
  "%s reads 100 real vocabularies in little memory, between other requests",
  async (route) => {
    const { metadata } = await readGguf(join(await pristineSource(), "models/ggml-vocab-qwen2.gguf"));
    const first = await stubModel({ metadata: [...metadata].filter(([key]) => key.startsWith("tokenizer.")) });
    for (let copy = 1; copy < 100; copy++) linkSync(first, join(dirname(first), `copy-${copy}.gguf`));
    await using server = await startServer(["--models", dirname(first)]);
    const peakMiB = () =>
      Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, "utf8"))[1]) / 1024;

    const before = peakMiB();
    const listing = fetch(server.url + route).then((response) => response.json());
    let answered = 0;
    while (Bun.peek.status(listing) === "pending") answered += Number((await fetch(`${server.url}/health`)).ok);
    const { data, models = data } = await listing;
    expect(models.map(({ size, meta }) => size ?? meta.size)).toEqual(Array(100).fill(12));
    expect(peakMiB() - before).toBeLessThan(100);
    expect(answered).toBeGreaterThan(5);
  },
);

test("a model whose file is replaced is listed as it is now", async () => {
  const path = await stubModel();
  await using server = await startServer(["--models", dirname(path)]);
  const size = async () => (await server.openai.models.list()).data[0].meta.size;
  expect(await size()).toBe(12);
  await stubModel({ tensors: [floats("a", 1, 2, 3, 4)] }, path);
  expect(await size()).toBe(16);
});
