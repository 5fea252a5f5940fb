import { expect, test } from "bun:test";
import { chooseCpuVariant } from "../../src/runtime/core/cpu-variant.ts";

const chosen = (scores: Record<string, number>) =>
  chooseCpuVariant(Object.entries(scores).map(([name, score]) => ({ name: `libggml-cpu-${name}.so`, score })))?.name;

test("a processor with AMX gets the best variant that does not use it", () => {
  expect(chosen({ haswell: 64, zen4: 2048, sapphirerapids: 4096, icelake: 1472 })).toBe("libggml-cpu-zen4.so");
});

test("a variant that cannot run is never taken, and the one for AMX only if it is alone", () => {
  expect(chosen({ haswell: 64, zen4: 0, sapphirerapids: 0 })).toBe("libggml-cpu-haswell.so");
  expect(chosen({ sapphirerapids: 4096 })).toBe("libggml-cpu-sapphirerapids.so");
  expect(chosen({ zen4: 0 })).toBeUndefined();
});
