import { expect, test } from "bun:test";
import { statSync } from "node:fs";
import { join } from "node:path";
import { runEngine, scratchFolder, startServer, until } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

test("engine keys closes a running server, counts and revokes, and no restart opens it again", async () => {
  const env = { ENGINE_DATA_DIR: scratchFolder() };
  const keys = (...args: string[]) => runEngine(["keys", ...args], { env });
  const flags = ["-m", await syntheticModel("dense"), "--device", "cpu", "-c", "256"];
  await using server = await startServer(flags, { env });
  const ask = async (key = "") =>
    (await server.post("/v1/completions", { prompt: "abc", max_tokens: 4 }, { headers: { "x-api-key": key } })).status;
  expect(await ask()).toBe(200);

  const key = (await keys("add", "tablet", "--models", "dense", "--daily-tokens", "1000")).stdout.trim();
  await until(() => server.log().includes("keys.json has been read again"));
  expect([await ask(), await ask(key)]).toEqual([401, 200]);
  const file = join(env.ENGINE_DATA_DIR, "keys.json");
  expect(await Bun.file(file).text()).not.toContain(key.slice(3));
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(await keys("add", "Tablet")).toMatchObject({ code: 1, stderr: expect.stringContaining("has a key already") });
  await until(() => Bun.file(join(env.ENGINE_DATA_DIR, "usage/.lock")).exists());
  await until(async () => /tablet +user +[1-9]\d* of 1000 +dense/.test((await keys("list")).stdout));

  await keys("revoke", "tablet");
  await until(() => server.log().includes("no API key is left"));
  expect([await ask(), await ask(key)]).toEqual([401, 401]);
  const again = await runEngine(["serve", "--port", "0", ...flags], { env });
  expect([again.code, again.stderr]).toEqual([1, expect.stringContaining("every key is revoked")]);
});
