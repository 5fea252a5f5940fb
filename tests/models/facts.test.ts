import { expect, test } from "bun:test";
import { statSync, utimesSync } from "node:fs";
import { modelContentKey, readFacts } from "../../src/models/facts.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { realModel } from "../support/real-models.ts";
import { floats, stubModel } from "./gguf/files.ts";

test("a real model's facts come from its header", async () => {
  expect(await readFacts((await realModel("chat")).path)).toMatchObject({
    name: "SmolLM2-135M-Instruct",
    architecture: "llama",
    trainedContext: 8192,
    layers: 30,
    parameters: 134_515_008,
    experts: 0,
    tensorTypes: { BF16: 211, F32: 61 },
    hadamardStamp: undefined,
  });
});

test("sampling defaults read as their makers wrote them", async () => {
  const path = await stubModel({ metadata: [["general.sampling.temp", typed.f32(0.6)]] });
  expect((await readFacts(path)).sampling).toEqual({ temperature: 0.6 });
});

test("fine-tunes share a geometry key but not a content key", async () => {
  const [base, tuned, wider] = await Promise.all(
    [floats("a", 1, 2), floats("a", 1, 3), floats("a", 1, 2, 3)].map(async (tensor) =>
      readFacts(await stubModel({ tensors: [tensor] })),
    ),
  );
  expect(tuned.geometryKey).toBe(base.geometryKey);
  expect(wider.geometryKey).not.toBe(base.geometryKey);
  expect(await modelContentKey(tuned)).not.toBe(await modelContentKey(base));
});

test("weights overwritten in place get a new content key, even with their time set back", async () => {
  const facts = await readFacts(await stubModel());
  utimesSync(facts.path, 1000, 1000);
  const { ino } = statSync(facts.path);
  const before = await modelContentKey(facts);
  expect(await modelContentKey(facts)).toBe(before);

  await Bun.sleep(20);
  await Bun.write(facts.path, (await Bun.file(facts.path).bytes()).with(-30, 1));
  utimesSync(facts.path, 1000, 1000);
  expect(statSync(facts.path).ino).toBe(ino);
  expect(await modelContentKey(facts)).not.toBe(before);
});

test("a GGUF file without weights is not a model", async () => {
  await expect(readFacts(await stubModel({ tensors: [] }))).rejects.toThrow("not a model: it has no weights");
});
