import { expect, test } from "bun:test";
import { readFacts } from "../../src/models/facts.ts";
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
  const numbers = { temp: 0.6, xtc_probability: 0.5, xtc_threshold: 0.2, mirostat_tau: 4, mirostat_eta: 0.3 };
  const metadata = Object.entries(numbers).map(([key, value]) => [`general.sampling.${key}`, typed.f32(value)]);
  metadata.push(["general.sampling.mirostat", typed.i32(2)]);
  metadata.push(["general.sampling.sequence", typed.string("temp;unheard_of;top-k;xtc")]);
  expect((await readFacts(await stubModel({ metadata }))).sampling).toEqual({
    ...{ temperature: 0.6, xtcProbability: 0.5, xtcThreshold: 0.2, mirostat: 2, mirostatTau: 4, mirostatEta: 0.3 },
    order: ["temperature", "top_k", "xtc"],
  });
});

test("fine-tunes share a geometry key", async () => {
  const [base, tuned, wider] = await Promise.all(
    [floats("a", 1, 2), floats("a", 1, 3), floats("a", 1, 2, 3)].map(async (tensor) =>
      readFacts(await stubModel({ tensors: [tensor] })),
    ),
  );
  expect(tuned.geometryKey).toBe(base.geometryKey);
  expect(wider.geometryKey).not.toBe(base.geometryKey);
});

test("a GGUF file without weights is not a model", async () => {
  await expect(readFacts(await stubModel({ tensors: [] }))).rejects.toThrow("not a model: it has no weights");
});
