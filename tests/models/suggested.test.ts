import { expect, test } from "bun:test";
import { contextBeside } from "../../src/cli/inspect/repository.ts";
import { GiB } from "../../src/common/support/units.ts";
import { parseReference } from "../../src/models/hub/reference.ts";
import { allSuggestions, bestSuggestions } from "../../src/models/suggested/fit.ts";
import { SUGGESTED_MODELS, USES } from "../../src/models/suggested/list.ts";

const HALO = {
  description: "Radeon 8060S Graphics (RADV GFX1151)",
  kind: "integrated",
  memoryBytes: 96 * GiB,
  cores: 16,
};
const LAPTOP = { description: "Some CPU", kind: "cpu", memoryBytes: 6 * GiB, cores: 4 };

test("every listed model has a name of its own, known uses, and a repository that its name stands for", () => {
  expect(new Set(SUGGESTED_MODELS.map(({ name }) => name)).size).toBe(SUGGESTED_MODELS.length);
  for (const { name, uses, repository, drafter } of SUGGESTED_MODELS) {
    expect(USES).toEqual(expect.arrayContaining(uses));
    expect(parseReference(name.toUpperCase())).toEqual(parseReference(repository));
    expect([undefined, "mtp", "dflash"]).toContain(drafter?.kind);
  }
});

test("on Strix Halo the 27B's estimate is within a tenth of the 12.1 tok/s that llama.cpp's users report", () => {
  const model = bestSuggestions(HALO).find(({ name }) => name === "qwen3.8:27b");
  expect(model).toMatchObject({ use: "coding", context: 65_536, drafter: "DFlash", quantization: "UD-Q4_K_XL" });
  expect(Math.abs(model.tokens_per_second / 12.1 - 1)).toBeLessThan(0.1);
});

test("a small machine gets models for every use, with the context that its memory leaves", () => {
  const suggestions = bestSuggestions(LAPTOP);
  expect([...new Set(suggestions.map(({ use }) => use))]).toEqual([...USES]);
  expect(suggestions[0]).toMatchObject({ name: "qwen3.5:4b", context: 40_960 });
  expect(allSuggestions(LAPTOP).find(({ name }) => name === "gpt-oss:20b")).toMatchObject({ fits: false });
});

test("a model that fits and would crawl comes after those that would not", () => {
  const coding = bestSuggestions({ ...LAPTOP, memoryBytes: 48 * GiB }).filter(({ use }) => use === "coding");
  expect(coding.map(({ name }) => name)).toEqual(["qwen3.6:35b", "qwen3-coder:30b", "gpt-oss:20b"]);
});

test("a name that is not listed is answered with what would work", () => {
  expect(() => parseReference("qwen3")).toThrow("did you mean qwen3:8b or qwen3:0.6b?");
  expect(() => parseReference("llama3.2:3b")).toThrow("engine search llama3.2 3b");
});

test("a larger quantization takes its room from the context, until too little is left", () => {
  const uses = [{ device: "CPU", weights: 4 * GiB, kv: 2 * GiB, scratch: 0 }];
  const plan = { contextSize: 65_536, uses, needs: [{ pool: "RAM", bytes: 6 * GiB, free: 7 * GiB }] };
  expect([1, 2, 3].map((more) => contextBeside(plan, more * GiB))).toEqual([65_536, 32_768, undefined]);
});
