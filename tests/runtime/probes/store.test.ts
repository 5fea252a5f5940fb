import { expect, test } from "bun:test";
import { readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Type } from "@sinclair/typebox";
import { clearVerdicts, pathOf, recall, storedVerdicts, verdictOn } from "../../../src/runtime/probes/store.ts";
import { useScratchCache } from "./scratch-cache.ts";

useScratchCache();

const site = { runtime: { name: "mine", hash: "1" }, driver: "24.1", device: { name: "GPU0", description: "a GPU" } };
const KEY = { probe: "trial", site, kind: ["llama"], model: "llama", evidence: Type.Number() } as const;

/** Asks for a verdict, and reports whether the probe ran, what it was handed, and any warnings. */
async function ask(key = KEY, result = "pass") {
  const seen = { ran: false, earlier: undefined, warnings: [] };
  const run = async (earlier) => {
    Object.assign(seen, { ran: true, earlier });
    return { result, why: "of a reason", evidence: 7 };
  };
  return { verdict: await verdictOn(key, run, (warning) => seen.warnings.push(warning)), ...seen };
}

test.each(["pass", "fail"])("a %s is reused", async (result) => {
  expect(await ask(KEY, result)).toMatchObject({ ran: true, warnings: [] });
  expect(await ask()).toMatchObject({ ran: false, verdict: { result, why: "of a reason", evidence: 7 } });
});

test("an inconclusive verdict is listed and handed to the next run, but never reused", async () => {
  expect((await ask(KEY, "inconclusive")).warnings).toEqual([
    "the first trial for llama on GPU0 will run again at the next start, since of a reason",
  ]);
  expect(await storedVerdicts(["1"])).toMatchObject([{ result: "inconclusive" }]);
  expect(await ask()).toMatchObject({ ran: true, earlier: { result: "inconclusive", evidence: 7 } });
  expect(await storedVerdicts(["1"])).toMatchObject([{ result: "pass" }]);
});

test.each([
  ["probe", { probe: "rotation" }, true],
  ["runtime", { site: { ...site, runtime: { name: "mine", hash: "2" } } }, true],
  ["driver", { site: { ...site, driver: "25.0" } }, true],
  ["device", { site: { ...site, device: { name: "GPU0", description: "another GPU" } } }, true],
  ["kind of model", { kind: ["qwen3"] }, true],
  ["GPU of the same make", { site: { ...site, device: { name: "GPU1", description: "a GPU" } } }, false],
  ["model of the same kind", { model: "fine-tune" }, false],
])("with another %s (%#), the probe runs again or not", async (_, change, ran) => {
  await ask();
  expect((await ask({ ...KEY, ...change })).ran).toBe(ran);
});

test.each([
  ["is cut short", (stored) => JSON.stringify(stored).slice(0, 40)],
  ["has another format", (stored) => JSON.stringify({ ...stored, format: 2 })],
  ["has other evidence", (stored) => JSON.stringify({ ...stored, evidence: "seven" })],
  ["is an earlier release's", () => JSON.stringify({ format: 1, rotates: true })],
])("a file that %s is a miss", async (_, damage) => {
  await ask();
  writeFileSync(pathOf(KEY), damage(await Bun.file(pathOf(KEY)).json()));
  expect(await ask()).toMatchObject({ ran: true, earlier: undefined });
});

test("a cache folder that cannot be written gives the verdict, with a warning", async () => {
  writeFileSync(dirname(pathOf(KEY)), "a file in the folder's place");
  expect(await ask()).toMatchObject({
    verdict: { result: "pass" },
    warnings: [expect.stringContaining("its result cannot be stored")],
  });
  expect(await storedVerdicts(["1"])).toEqual([]);
});

test("only the given runtimes' verdicts are listed, and only the given probes' are cleared", async () => {
  for (const probe of ["kernels", "cpu-kernels", "trial"]) await ask({ ...KEY, probe });
  expect(await storedVerdicts(["2"])).toEqual([]);
  expect(await clearVerdicts(["kernels", "trial"])).toBe(2);
  expect(await storedVerdicts(["1"])).toMatchObject([{ probe: "cpu-kernels", runtime: "mine", device: "GPU0" }]);
});

test("processes that write at once lose no verdict and damage none", async () => {
  const script = `
    import { remember } from ${JSON.stringify(join(import.meta.dir, "../../../src/runtime/probes/store.ts"))};
    const [key, writer] = [JSON.parse(process.env.KEY), Number(process.env.WRITER)];
    for (let round = 0; round < 20; round++) {
      await remember(key, { result: "pass", evidence: writer });
      await remember({ ...key, kind: [writer, round] }, { result: "pass", evidence: round });
    }`;
  const writers = [0, 1, 2].map((writer) => {
    const env = { ...process.env, KEY: JSON.stringify(KEY), WRITER: `${writer}` };
    return Bun.spawn([process.execPath, "-e", script], { env }).exited;
  });
  expect(await Promise.all(writers)).toEqual([0, 0, 0]);
  expect(await storedVerdicts(["1"])).toHaveLength(61);
  expect(readdirSync(dirname(pathOf(KEY)))).toHaveLength(61);
  expect([0, 1, 2]).toContain(recall(KEY)?.evidence);
});
