import { describe, expect, test } from "bun:test";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort, runEngine, scratchFolder, spawnEngine, startServer, until } from "../support/engine.ts";
import { childrenOf, isRunning } from "../support/processes.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const dense = await syntheticModel("dense");

function fileOf(name: string, content: string | Uint8Array): string {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

async function expectOneLine(args: string[], code: number, cause: string) {
  const { stderr, ...rest } = await runEngine(args);
  expect(stderr.split("\n")).toEqual([expect.stringContaining(cause), ""]);
  expect(rest).toEqual({ code, stdout: "" });
}

describe("start-up ends with one line that names the cause", () => {
  const model = readFileSync(dense);
  test.each([
    ["a missing model", "/no/such.gguf", "does not exist"],
    ["an empty file", fileOf("a.gguf", ""), "empty"],
    ["a truncated model", fileOf("a.gguf", model.subarray(0, model.length / 2)), "download"],
    ["a file that is no GGUF", fileOf("a.gguf", "x".repeat(4096)), "not a GGUF"],
    ["a web page", fileOf("a.gguf", "<!DOCTYPE html><html><body>403 Forbidden</body></html>"), "HTML"],
  ])("%s", (_, path, cause) => expectOneLine(["serve", "-m", path, "--port", "0"], 1, cause));

  test.each(["--mmproj", "--model-draft", "--lora", "--chat-template-file", "--api-key-file", "--route-policy"])(
    "a missing file for %s",
    (flag) => expectOneLine(["-m", dense, "--port", "0", flag, "/no/such.file"], 1, "/no/such.file"),
  );

  test("a busy port", async () => {
    using holder = Bun.listen({ hostname: "127.0.0.1", port: 0, socket: { data() {} } });
    await expectOneLine(["-m", dense, "--port", `${holder.port}`], 1, `port ${holder.port} on 127.0.0.1 is in use`);
  });

  test.each([
    ["serve -m a model.gguf", '"model.gguf" belongs to no flag'],
    ["model.gguf", "engine serve -m model.gguf"],
    ["sevre", "did you mean serve?"],
    ["bench -m", "-m needs a value"],
    ["-m a -m b", "use --models or --config"],
    ["-m a --paralel 2", "did you mean --parallel?"],
  ])("engine %s", (line, cause) => expectOneLine(line.split(" "), 2, cause));
});

describe("help", () => {
  test("it lists the commands, and a command's flags as they are typed", async () => {
    expect((await runEngine([])).stdout).toContain("engine serve");
    expect((await runEngine(["help", "serve"])).stdout).toContain("-np, --parallel N");
  });

  test("the completion script's question is answered with serve's flags", async () => {
    expect((await runEngine(["completion"])).stdout).toContain("--get-yargs-completions");
    const { stdout } = await runEngine(["--get-yargs-completions", "engine", "serve", "--ctx"]);
    expect(stdout).toContain("--ctx-size");
  });
});

test("a path with ~, spaces and accents works, and a key from a variable guards all but /health", async () => {
  const home = scratchFolder();
  mkdirSync(join(home, "mes modèles"));
  copyFileSync(dense, join(home, "mes modèles/été 1.gguf"));
  await using server = await startServer(["--model=~/mes modèles/été 1.gguf"], {
    env: { HOME: home, ENGINE_API_KEY: "secret" },
  });
  expect((await fetch(`${server.url}/v1/models`)).status).toBe(401);
  const response = await fetch(`${server.url}/v1/models`, { headers: { authorization: "Bearer secret" } });
  expect((await response.json()).data).toMatchObject([{ id: "été 1" }]);
});

describe("a signal", () => {
  test.each(["SIGTERM", "SIGINT", "SIGHUP"] as const)(
    "%s ends running and queued streams cleanly, and leaves no child",
    async (signal) => {
      await using server = await startServer(["-m", dense, "-np", "1", "-c", "0"]);
      const request = { prompt: "Hello", stream: true, max_tokens: 1_000_000 };
      const streams = [await server.post("/v1/completions", request), await server.post("/v1/completions", request)];
      const children = childrenOf(server.child.pid);
      expect(children).not.toBeEmpty();

      server.child.kill(signal);
      for (const stream of streams) expect(await stream.text()).toMatch(/stopping.*\n\ndata: \[DONE\]\n\n$/);
      expect(await server.child.exited).toBe(0);
      for (const child of children) await until(() => !isRunning(child));
    },
  );

  test.each(["SIGTERM", "SIGINT", "SIGHUP"])("%s to the whole process group is no fault of a child", async (signal) => {
    await using server = await startServer(["-m", dense], { detached: true });
    await server.json("/v1/chat/completions", { messages: [{ role: "user", content: "Hi" }], max_tokens: 1 });
    const children = childrenOf(server.child.pid);
    expect(children).toHaveLength(2);
    // The children get it first, as they may, and must still be there for a request.
    for (const child of children) process.kill(child, signal);
    await server.json("/v1/chat/completions", { messages: [{ role: "user", content: "Ho" }], max_tokens: 1 });
    process.kill(-server.child.pid, signal);
    await server.log.ended;
    expect([await server.child.exited, server.log()]).toEqual([0, expect.not.stringContaining("replacing")]);
  });

  test("under nohup the server outlives its terminal", async () => {
    await using server = await startServer(["-m", dense], { wrapper: ["nohup"], detached: true });
    const request = { messages: [{ role: "user", content: "Hello" }], max_tokens: 20 };
    // SIGHUP would end the worker or the chat process while it is still starting, and the server would replace it.
    // A chat reply needs both processes, so the first reply shows that both have finished starting.
    await server.json("/v1/chat/completions", request);
    process.kill(-server.child.pid, "SIGHUP");
    expect((await server.post("/v1/chat/completions", request)).status).toBe(200);
    expect(server.log()).not.toMatch(/stopping|replacing/);
  });

  test("it stops a server whose worker is stuck in loading", async () => {
    const child = spawnEngine(["-m", dense, "--port", "0", "-t", "1"]);
    const worker = await until(() => childrenOf(child.pid)[0]);
    process.kill(worker, "SIGSTOP");
    child.kill("SIGTERM");
    expect(await child.exited).toBe(0);
    await until(() => !isRunning(worker));
  });

  test("it stops a download, during which /health is 503", async () => {
    const asked = Promise.withResolvers<void>();
    using hub = Bun.serve({
      hostname: "127.0.0.1",
      port: 0,
      fetch() {
        asked.resolve();
        return new Promise<Response>(() => {});
      },
    });
    const port = freePort();
    const env = { HF_ENDPOINT: hub.url.origin, HF_HUB_CACHE: scratchFolder() };
    const child = spawnEngine(["-hf", "some/model:Q4_0", "--port", `${port}`], { env });
    await asked.promise;
    const health = await until(() => fetch(`http://127.0.0.1:${port}/health`).catch(() => undefined));
    expect(health.status).toBe(503);
    child.kill("SIGTERM");
    expect(await child.exited).toBe(0);
  });
});
