import { expect, test } from "bun:test";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Server, scratchFolder, startServer, until } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const folder = scratchFolder();
symlinkSync(await syntheticModel("dense"), join(folder, "dense.gguf"));
symlinkSync(await syntheticModel("moe"), join(folder, "moe.gguf"));
writeFileSync(join(folder, "broken.gguf"), "no model");

async function states(server: Server): Promise<Record<string, string>> {
  const { data } = await (await fetch(`${server.url}/v1/models`)).json();
  return Object.fromEntries(data.map(({ id, status }) => [id, status.value]));
}

async function complete(server: Server, model: string, max_tokens = 4, prompt = "Hello") {
  return server.openai.completions.create({ model, prompt, max_tokens, temperature: 0 });
}

test("a folder's models load on demand and take turns, with no request cut", async () => {
  await using server = await startServer(["--models", folder, "--max-loaded", "1", "-c", "1024"]);
  expect(await states(server)).toEqual({ broken: "unloaded", dense: "unloaded", moe: "unloaded" });

  const names = ["dense", "moe", "dense", "moe"];
  const replies = await Promise.all(names.map((name) => complete(server, name, 100)));
  expect(replies.map(({ model, usage }) => [model, usage?.completion_tokens])).toEqual(
    names.map((name) => [name, 100]),
  );
  expect(replies[0].choices[0].text).not.toBe(replies[1].choices[0].text);

  await server.json("/models/load", { model: "moe" });
  await expect(complete(server, "broken")).rejects.toMatchObject({
    status: 503,
    message: expect.stringContaining("is not a GGUF file"),
  });
  await expect(complete(server, "dnese")).rejects.toMatchObject({ status: 404 });
  expect(await states(server)).toEqual({ broken: "unloaded", dense: "unloaded", moe: "loaded" });
  expect((await fetch(`${server.url}/health`)).status).toBe(200);

  await server.json("/models/unload", { model: "moe" });
  expect((await states(server)).moe).toBe("unloaded");
});

test("a config file gives each model its flags, aliases, pin and idle time-out", async () => {
  const config = join(folder, "models.json");
  const text = `{
    "version": 1, "flags": "-c 512", "idle_seconds": 1, // seconds
    "models": {
      "short": { "path": "dense.gguf", "flags": "-n 3", "aliases": ["gpt-4o"] },
      "always": { "path": "moe.gguf", "pinned": true },
    },
  }`;
  writeFileSync(config, Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le"));
  await using server = await startServer(["--config", config]);
  expect(await states(server)).toEqual({ short: "unloaded", always: "loaded" });

  const reply = await server.openai.chat.completions.create({
    model: "gpt-4o",
    messages: [{ role: "user", content: "Hi" }],
  });
  expect(reply.usage?.completion_tokens).toBe(3);
  await until(async () => (await states(server)).short === "unloaded");
  expect((await states(server)).always).toBe("loaded");
});

test("a swapped-out conversation resumes from the disk cache", async () => {
  const models = scratchFolder();
  symlinkSync((await realModel("chat", "Q8_0")).path, join(models, "chat.gguf"));
  symlinkSync(await syntheticModel("dense"), join(models, "other.gguf"));
  const args = ["--models", models, "--max-loaded", "1", "-c", "2048", "--cache-disk", "256"];
  await using server = await startServer(args, { env: cacheFolder().env });
  const prompt = Array.from({ length: 100 }, (_, index) => `Line ${index}.`).join("\n");

  const before = await complete(server, "chat", 4, prompt);
  await complete(server, "other");
  expect((await states(server)).chat).toBe("unloaded");
  const after = await complete(server, "chat", 4, prompt);
  expect(after.usage?.prompt_tokens_details?.cached_tokens).toBeGreaterThan(Number(before.usage?.prompt_tokens) / 2);
  expect(after.choices[0].text).toBe(before.choices[0].text);
});

test("a folder's embedder and reranker are served as such", async () => {
  const mixed = scratchFolder();
  for (const kind of ["embedding", "reranker"] as const)
    symlinkSync((await realModel(kind)).path, join(mixed, `${kind}.gguf`));
  symlinkSync(await syntheticModel("dense"), join(mixed, "dense.gguf"));
  await using server = await startServer(["--models", mixed, "-c", "512", "--device", "cpu"]);
  expect((await server.json("/v1/embeddings", { model: "embedding", input: "Hi" })).data[0].embedding).toHaveLength(
    384,
  );
  const ranking = {
    model: "reranker",
    query: "The capital of France?",
    documents: ["Bananas.", "Paris is its capital."],
  };
  expect((await server.json("/v1/rerank", ranking)).results[0].index).toBe(1);
  expect((await complete(server, "dense")).usage?.completion_tokens).toBe(4);
});
