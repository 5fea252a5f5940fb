import { expect, test } from "bun:test";
import { readGguf } from "../../../../src/models/gguf/read.ts";
import { probesFor } from "../../../../src/runtime/probes/kernels/probes.ts";
import { syntheticModel } from "../../../support/synthetic-models.ts";

async function probesOf(shape, type, effort) {
  const model = await readGguf(await syntheticModel(shape, { type }));
  return probesFor(model, [], { cacheTypeK: "f16", cacheTypeV: "f16" }, effort);
}

const checksOf = (probes, kernel) => probes.filter((each) => each.kernel === kernel).flatMap(({ checks }) => checks);

test("a first load times nothing, and checks each count of tokens that has a shader of its own", async () => {
  const probes = await probesOf("moe", "Q8_0", "check");
  expect(probes.flatMap(({ timed }) => timed)).toEqual([]);
  const counts = checksOf(probes, "denseProducts").map(({ tokens }) => tokens);
  expect(counts).toEqual(expect.arrayContaining([1, 2, 3, 4, 5, 6, 7, 10, 11, 17, 33, 128]));
});

test("attention is checked with what the model uses", async () => {
  expect(checksOf(await probesOf("gpt-oss", "MXFP4", "check"), "attention")).toMatchObject([{ sinks: true }]);
  const latent = await probesOf("latent", "Q8_0", "check");
  expect(checksOf(latent, "attention")).toMatchObject([{ latent: true, sinks: false }]);
  expect(checksOf(latent, "expertProducts")).toContainEqual(expect.objectContaining({ kind: "heads" }));
});

test("tuning times the variants of dense and expert shapes, and a mixture's chunks by its experts", async () => {
  const probes = await probesOf("moe", "Q8_0", "tune");
  const tuned = probes.filter(({ variants }) => variants);
  expect(new Set(tuned.map(({ kernel }) => kernel))).toEqual(
    new Set(["promptAttention", "denseProducts", "expertProducts"]),
  );
  for (const { variants, timed } of tuned.filter(({ shape }) => shape)) {
    const { type, width, rows, experts = 1 } = timed[0];
    expect(variants[1].productVariants).toEqual([{ type, width, rows, experts, variant: 1 }]);
  }
  expect(probes.filter(({ chunk }) => chunk).map(({ kernel }) => kernel)).toEqual(Array(4).fill("expertProducts"));
});

test.each([
  ["q8_0", "q4_0", ["q8_0", "q4_0"]],
  ["q8_0", "f16", ["q8_0"]],
  // Paged attention cannot read these, and a write that passed would have it selected all the same.
  ["q5_0", "q5_0", []],
  ["q8_0", "q5_1", []],
  ["q8_0", "bf16", []],
])(
  "with keys in %s and values in %s, attention's probe checks writes to a cache in %j",
  async (keys, values, types) => {
    const model = await readGguf(await syntheticModel("dense"));
    const checks = checksOf(probesFor(model, [], { cacheTypeK: keys, cacheTypeV: values }, "check"), "attention");
    expect(checks.filter(({ kind }) => kind === "rotatedStore").map(({ type }) => type)).toEqual(types);
  },
);
