import { afterAll, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { MiB } from "../../src/common/support/units.ts";
import { mockHub } from "../models/hub/mock-hub.ts";
import { runEngine, startServer, TEST_CACHE, until } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const bytesOf = async (...shape) => Bun.file(await syntheticModel(...shape)).bytes();
const [DENSE, DRAFTER] = [await bytesOf("dense"), await bytesOf("dflash")];
const DRAFTERS = "z-lab/Qwen3.8-27B-DFlash2-GGUF";

const hub = mockHub({
  "unsloth/Qwen3.8-27B-GGUF": { "Qwen3.8-27B-UD-Q4_K_XL.gguf": DENSE },
  [DRAFTERS]: { "Qwen3.8-27B-DFlash2-Q4_K_M.gguf": DRAFTER },
  "o/odd-GGUF": {
    "odd-Q4_0.gguf": Buffer.concat([DENSE, Buffer.alloc(MiB)]),
    "odd-Q8_0.gguf": Buffer.alloc(DENSE.length + 2 * MiB),
  },
  "o/odd": { "config.json": '{"architectures": ["OddForCausalLM"]}', "tokenizer.json": "{}", "model.safetensors": "x" },
});
hub.tags["o/odd-GGUF"] = ["base_model:quantized:o/odd"];
afterAll(hub.stop);
const env = { ...hub.env, ENGINE_CACHE_DIR: TEST_CACHE, OLLAMA_MODELS: hub.env.HF_HOME };
const engine = (...args: string[]) => runEngine(args, { env });

test("engine models suggests models for each use, and says what to run next", async () => {
  const { stdout } = await engine("models");
  expect(stdout).toMatch(/^chat +\S+ +\S+ +[\d.]+ [GM]iB +\d+ +\d+ tok\/s.*^embeddings.*^speech.*engine pull \S+/ms);
});

test("engine search lists GGUF repositories, and says so when there are none", async () => {
  expect((await engine("search", "ODD")).stdout).toMatch(/^NAME .*\no\/odd-GGUF +1,000 +text-generation\n$/);
  expect((await engine("search", "odd", "nothing")).stderr).toContain("try fewer words");
});

test("engine inspect sizes a repository's quantizations from one header, and stores nothing", async () => {
  const { stdout } = await engine("inspect", "-hf", "o/odd-GGUF", "-c", "4096");
  expect(stdout).toMatch(/\(qwen3\).*o\/odd-GGUF:Q4_0 .* fits, with a context of 4096\no\/odd-GGUF:Q8_0 .* fits/s);
  expect([hub.downloads.map(({ path }) => path), existsSync(hub.hub.cache)]).toEqual([["odd-Q4_0.gguf"], false]);
});

test("an architecture that cannot be imported gets the name of a GGUF repository", async () => {
  for (const command of ["inspect", "pull"]) {
    expect((await engine(command, "-hf", "o/odd")).stderr).toMatch(/OddForCausalLM.*use o\/odd-GGUF\n$/);
  }
});

test("a short name is pulled, served and removed with its drafter, and a broken drafter does not stop it", async () => {
  expect((await engine("pull", "qwen3.8:27b")).stdout).toEndWith("Qwen3.8-27B-UD-Q4_K_XL.gguf\n");
  await using server = await startServer(["--device", "cpu", "-c", "512", "-v"], { env });
  const ask = () => server.json("/v1/completions", { model: "qwen3.8:27b", prompt: "a", max_tokens: 2 });
  await ask();
  expect(server.log()).toMatch(/dflash/i);
  expect(server.log()).not.toContain("without its drafter");

  await server.json("/models/unload", { model: "qwen3.8:27b" });
  hub.repositories[DRAFTERS]["Qwen3.8-27B-DFlash2-Q4_K_M.gguf"] = "no model";
  await engine("pull", "qwen3.8:27b");
  await ask();
  await until(() => server.log().includes("without its drafter"));

  expect((await engine("rm", "qwen3.8:27b")).stdout).toContain(`Removed ${DRAFTERS}:Q4_K_M`);
  expect((await engine("list")).stdout).not.toContain("Qwen3.8");
});
