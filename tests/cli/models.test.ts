import { expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { readFacts } from "../../src/models/facts.ts";
import { importCheckpoint } from "../../src/models/import/import.ts";
import { type Files, mockHub } from "../models/hub/mock-hub.ts";
import { generateCheckpoint } from "../models/import/checkpoints.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";

function commands(repositories: Record<string, Files>) {
  const mock = mockHub(repositories);
  const engine = (...args: string[]) => runEngine(args, { env: mock.env });
  const listed = async () =>
    JSON.parse((await engine("list", "--json")).stdout).map(
      ({ name, kind }: Record<string, string>) => `${name} ${kind}`,
    );
  return { ...mock, engine, listed };
}

test("pull, list and rm manage a repository one quantization at a time", async () => {
  await using user = commands({ "o/m": { "m-Q8_0.gguf": "large", "m-Q4_0.gguf": "small", "mmproj-F16.gguf": "eyes" } });
  expect((await user.engine("list")).stderr).toContain("No models yet");
  expect(await Bun.file((await user.engine("pull", "o/m:q4_0")).stdout.trim()).text()).toBe("small");
  const { path, projector } = JSON.parse((await user.engine("pull", "o/m:Q8_0", "--json")).stdout);
  expect((await user.engine("list")).stdout).toMatch(/^NAME +KIND +SIZE\no\/m:Q4_0 +gguf +1 KiB\no\/m:Q8_0 +gguf/);

  expect(await user.engine("rm", "o/m:Q4_1")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("did you mean o/m:Q4_0"),
  });
  expect((await user.engine("rm", "o/m:q4_0")).stdout).toBe("Removed o/m:Q4_0 (gguf, 1 KiB)\n");
  expect([await Bun.file(path).text(), await Bun.file(projector).text()]).toEqual(["large", "eyes"]);
  expect(readdirSync(join(user.hub.cache, "models--o--m/blobs"))).toHaveLength(2);

  await user.engine("rm", "o/m:Q8_0");
  expect(existsSync(join(user.hub.cache, "models--o--m"))).toBe(false);
});

test("a sharded checkpoint is pulled, converted and quantized once, and removed whole", async () => {
  const folder = await generateCheckpoint("qwen3", scratchFolder());
  const files = await Promise.all(
    readdirSync(folder).map(async (name) => [name, await Bun.file(join(folder, name)).bytes()]),
  );
  await using user = commands({ "o/tune": Object.fromEntries(files) });
  const first = await user.engine("pull", "o/tune:Q8_0");
  expect(first.stderr).toContain("Converting o/tune");
  expect(Object.keys((await readFacts(first.stdout.trim())).tensorTypes).sort()).toEqual(["F32", "Q8_0"]);
  expect(await user.engine("pull", "o/tune:Q8_0")).toEqual({ ...first, stderr: "" });

  await user.engine("pull", "o/tune");
  expect(await user.listed()).toEqual(["o/tune safetensors", "o/tune:BF16 converted", "o/tune:Q8_0 converted"]);
  await user.engine("rm", "o/tune:BF16");
  expect(await user.listed()).toEqual(["o/tune safetensors", "o/tune:Q8_0 converted"]);
  await user.engine("rm", "o/tune");
  expect(await user.listed()).toEqual([]);
});

test("an unknown family or quantization is refused before the weights are downloaded", async () => {
  const repository = (family: string) => ({
    "model.safetensors": "weights",
    "tokenizer.json": "{}",
    "config.json": JSON.stringify({ architectures: [family] }),
  });
  await using user = commands({ "o/odd": repository("OddForCausalLM"), "o/llama": repository("LlamaForCausalLM") });
  expect((await user.engine("pull", "o/odd")).stderr).toMatch(/^error: .*OddForCausalLM.*convert_hf_to_gguf.py\n$/);
  expect((await user.engine("pull", "o/llama:Q9")).stderr).toContain("Q9 is not a quantization");
  expect(user.downloads.map(({ path }) => path)).toEqual(["config.json", "config.json"]);
});

test("an unfinished download is listed and can be removed", async () => {
  await using user = commands({ "o/m": { "m-Q8_0.gguf": "0123456789" } });
  Object.assign(user.faults, { cutAfter: 4, failAfter: 1 });
  expect((await user.engine("pull", "o/m")).code).toBe(1);
  expect(await user.listed()).toEqual(["o/m unfinished"]);
  await user.engine("rm", "o/m");
  expect(await user.listed()).toEqual([]);
});

test("rm of a converted folder removes the conversion and none of the user's files", async () => {
  await using user = commands({});
  const folder = await generateCheckpoint("llama2", scratchFolder());
  const before = readdirSync(folder);
  await importCheckpoint({ folder, origin: folder, root: join(user.env.ENGINE_CACHE_DIR, "models") });
  expect(await user.listed()).toEqual([`${folder}:F16 converted`]);
  expect((await user.engine("rm", folder)).code).toBe(0);
  expect((await user.engine("rm", folder)).code).toBe(1);
  expect(readdirSync(folder)).toEqual(before);
});

test("with LLAMA_CACHE, new models go there and those in Hugging Face's cache still count", async () => {
  await using user = commands({ "o/old": { "m-Q8_0.gguf": "old" }, "o/new": { "m-Q8_0.gguf": "new" } });
  const old = (await user.engine("pull", "o/old")).stdout;
  user.env.LLAMA_CACHE = scratchFolder();
  expect((await user.engine("pull", "o/new")).stdout).toStartWith(join(user.env.LLAMA_CACHE, "models--o--new"));
  expect((await user.engine("pull", "o/old")).stdout).toBe(old);
  expect(await user.listed()).toEqual(["o/new:Q8_0 gguf", "o/old:Q8_0 gguf"]);
  await user.engine("rm", "o/new:Q8_0", "o/old");
  expect([await user.listed(), user.downloads.length]).toEqual([[], 2]);
});

test("--no-mmproj downloads no projector", async () => {
  await using user = commands({ "o/m": { "m-Q8_0.gguf": "large", "mmproj-F16.gguf": "eyes" } });
  await user.engine("serve", "-hf", "o/m", "--no-mmproj", "--port", "0");
  expect(user.downloads.map(({ path }) => path)).toEqual(["m-Q8_0.gguf"]);
});
