import { expect, test } from "bun:test";
import { existsSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parseReference } from "../../../src/models/hub/reference.ts";
import { AGENTS } from "../../../src/tools/launch/agents.ts";
import { defaultModel, targetOf } from "../../../src/tools/launch/target.ts";
import { mockHub } from "../../models/hub/mock-hub.ts";
import { startApi } from "../../server/api/double.ts";
import { freePort, runEngine, scratchFolder, TEST_CACHE } from "../../support/engine.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";

const BIN = scratchFolder();
const script = `#!/bin/sh\nexec "${process.execPath}" "${import.meta.dir}/agent-double.ts" "$@"\n`;
writeFileSync(join(BIN, "claude"), script, { mode: 0o755 });
const PATH = BIN + delimiter + process.env.PATH;

const listed = (id: string, more = {}) => ({
  id,
  status: { value: "unloaded" },
  capabilities: ["completion"],
  ...more,
});

test("models, pull and launch take a new user to an agent, whose server has a key and ends with it", async () => {
  await using hub = mockHub({});
  const env = {
    ...hub.env,
    PATH,
    ENGINE_CACHE_DIR: TEST_CACHE,
    OLLAMA_MODELS: scratchFolder(),
    LLAMA_ARG_DEVICE: "cpu",
  };
  const launch = () => runEngine(["launch", "claude", "--standalone", "-c", "512", "--", "-p", "--url"], { env });
  expect((await launch()).stderr).toContain("engine models suggests some");

  const [, name] = /Next: +engine pull (\S+)/.exec((await runEngine(["models"], { env })).stdout);
  const { repository, quantization } = parseReference(name);
  hub.repositories[repository] = { [`m-${quantization}.gguf`]: await Bun.file(await syntheticModel("dense")).bytes() };
  await runEngine(["pull", name], { env });

  const { stdout, code } = await launch();
  const seen = JSON.parse(stdout);
  expect(seen).toMatchObject({
    context: "512",
    statuses: [200, 401],
    env: { CLAUDE_CODE_TOTAL_TOKENS_REMINDER: "off" },
  });
  expect([code, seen.args.slice(-2), existsSync(seen.args[3])]).toEqual([7, ["-p", "--url"], false]);
  await expect(fetch(`${seen.url}/health`)).rejects.toThrow();
});

test("a running server is used with its key, past a proxy, and --print starts nothing and shows no key", async () => {
  await using api = await startApi({ apiKeys: ["secret"] });
  const env = { PATH, ENGINE_API_KEY: "secret", HTTP_PROXY: `http://127.0.0.1:${freePort()}` };
  const launch = (...args: string[]) => runEngine(["launch", ...args, "--url", `${api.url}/v1`], { env });
  const { stdout } = await launch("codex", "tiny", "--print");
  expect(stdout).toMatch(/codex .*model="org\/tiny".*model_context_window=4096/);
  expect([stdout.includes("secret"), api.service.acquired]).toEqual([false, []]);
  expect(JSON.parse((await launch("Claude")).stdout)).toMatchObject({
    url: api.url,
    key: "secret",
    statuses: [200, 401],
  });
  expect((await launch("claude", "other")).stderr).toContain('has no model "other": it has org/tiny');
  expect((await launch("claude", "--api-key", "wrong")).stderr).toContain("needs its key");
});

test("a missing agent gets the command that installs it, and a named server that is not there is not replaced", async () => {
  const launch = (agent: string) =>
    runEngine(["launch", agent, "--url", `127.0.0.1:${freePort()}`], { env: { PATH: BIN } });
  expect((await launch("aider")).stderr).toContain("pipx install aider-chat");
  expect((await launch("claude")).stderr).toContain("no server answers");
});

test.each([...AGENTS])(
  "%s is told the address, the model and the context, and its arguments hold no key",
  (_, agent) => {
    const target = targetOf(listed("o/m", { context_length: 65_536 }), "http://box:1", "the-key");
    const invocation = agent.invocation(target, "/private");
    for (const fact of [/http:\/\/box:1/, /o\/m/, /65536|49152/, /the-key/])
      expect(JSON.stringify(invocation)).toMatch(fact);
    expect(invocation.args.join()).not.toContain("the-key");
  },
);

test("the default is a loaded model, else one suggested for coding, else the largest, and never one that cannot chat", () => {
  const models = [
    listed("marked", { meta: { size: 9 }, status: { value: "unavailable" } }),
    listed("embedder", { capabilities: ["embedding"], status: { value: "loaded" } }),
    listed("small", { meta: { size: 1 } }),
    listed("large", { meta: { size: 2 } }),
    listed("coder", { aliases: ["qwen3.5:4b"] }),
    listed("loaded", { status: { value: "loaded" } }),
  ];
  expect([6, 5, 4].map((count) => defaultModel(models.slice(0, count)).id)).toEqual(["loaded", "coder", "large"]);
});
