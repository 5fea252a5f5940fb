import { expect, test } from "bun:test";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder, startServer, until } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

test("an empty folder is served, a file is offered once it is whole, and a config's embedder needs no flag", async () => {
  const [folder, config] = [scratchFolder(), join(scratchFolder(), "models.json")];
  await Bun.write(config, JSON.stringify({ models: { vectors: { path: (await realModel("embedding")).path } } }));
  await using server = await startServer(["--models", folder, "--config", config, "--device", "cpu"]);
  const names = async () => (await server.openai.models.list()).data.map(({ id }) => id);
  expect((await server.json("/v1/embeddings", { model: "vectors", input: "Hi" })).data[0].embedding).toHaveLength(384);

  const bytes = await Bun.file(await syntheticModel("dense")).bytes();
  writeFileSync(join(folder, "new.gguf"), bytes.subarray(0, -1000));
  await until(() => server.log().includes("new is offered once it is whole"));
  expect(await names()).toEqual(["vectors"]);
  appendFileSync(join(folder, "new.gguf"), bytes.subarray(-1000));
  await until(async () => (await names()).includes("new"));
});
