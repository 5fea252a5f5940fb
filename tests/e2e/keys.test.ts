import { expect, test } from "bun:test";
import { rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { environmentFlags, flagsOf, parseFlags } from "../../src/cli/flags/parse.ts";
import { apiSettings } from "../../src/cli/flags/server-flags.ts";
import { KeySources } from "../../src/cli/serve/key-sources.ts";
import { SERVE_FLAGS } from "../../src/cli/serve.ts";
import { doubleCommand, saying, serveConfig, serveModels } from "../server/outside/rig.ts";
import { runEngine, type Server, scratchFolder, startServer, until } from "../support/engine.ts";

const MODELS = `models:\n  a: { cmd: "${doubleCommand().join(" ")}" }\n`;
const KNOWN = flagsOf(SERVE_FLAGS);

function fileOf(text: string): string {
  const file = join(scratchFolder(), "keys");
  writeFileSync(file, text);
  return file;
}

const statusOf = async ({ url }: Server, key: string, path = "/v1/models") =>
  (await fetch(url + path, { headers: key ? { "x-api-key": key } : {} })).status;

/** Makes a change, and waits until the server has refused it. */
async function refused(server: Server, change: () => void): Promise<string> {
  const { length } = server.log();
  change();
  return until(() => /stay as they were.*\n/.exec(server.log().slice(length))?.[0]);
}

test("keys come from flags, a file saved on Windows, or a variable", () => {
  const file = fileOf("\ufeffthree # Sam\r\n# old\r\n\r\n fo#ur \r\nfive\tAdmin # Kim\r\n");
  expect(new KeySources(parseFlags(["--api-key", "one,two", "--api-key-file", file], KNOWN)).all).toEqual({
    apiKeys: ["one", "two", "three", "fo#ur"],
    adminKeys: ["five"],
    namedKeys: [],
  });
  for (const name of ["ENGINE_API_KEY", "LLAMA_API_KEY"]) {
    const flags = environmentFlags({ [name]: "six", ENGINE_ADMIN_KEY: "seven" }, KNOWN);
    expect(new KeySources(flags).all).toEqual({ apiKeys: ["six"], adminKeys: ["seven"], namedKeys: [] });
  }
});

test("an empty key or key file stops start-up", async () => {
  expect(() => parseFlags(["--api-key="], KNOWN)).toThrow("--api-key takes KEY");
  await expect(serveConfig("config.yaml", MODELS, "--api-key-file", fileOf("# none yet\n"))).rejects.toThrow(
    "holds no key",
  );
});

test("an empty variable does not put a server without keys on the network", async () => {
  const args = ["serve", "-m", "/absent.gguf", "--host", "0.0.0.0", "--port", "0"];
  const { code, stderr } = await runEngine(args, { env: { ENGINE_API_KEY: "" } });
  expect([code, stderr]).toEqual([2, expect.stringContaining("ENGINE_API_KEY is empty")]);
});

test("no edit of a watched config opens the server, and one that changes the keys takes effect", async () => {
  await using server = await serveConfig("config.yaml", `apiKeys: [123e4567]\n${MODELS}`);
  for (const keys of ["", "# apiKeys: [123e4567]", "apikeys: [123e4567]", "apiKeys: []", "apiKeys:\n#  - 123e4567"]) {
    expect(await refused(server, () => server.rewrite(`${keys}\n${MODELS}`))).toContain("apiKeys");
    expect(await Promise.all(["", "Infinity", "123e4567"].map((key) => statusOf(server, key)))).toEqual([
      401, 401, 200,
    ]);
  }
  server.rewrite(`apiKeys: [ann]\nadminKeys: [kim]\n${MODELS}`);
  await until(async () => (await statusOf(server, "123e4567")) === 401);
  expect([await statusOf(server, "ann", "/running"), await statusOf(server, "kim", "/running")]).toEqual([403, 200]);
});

test("deleting the file of a config folder that has the keys does not open the server", async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "a.yaml"), MODELS);
  writeFileSync(join(folder, "b.yaml"), `apiKeys: [ann]\n${MODELS.replace("a:", "b:")}`);
  await using server = await startServer(["--config-dir", folder, "--host", "127.0.0.1"]);
  await refused(server, () => rmSync(join(folder, "b.yaml")));
  expect([await statusOf(server, ""), await statusOf(server, "ann")]).toEqual([401, 200]);
});

test("a key that leaves its file is revoked, even while the config is broken, and an empty file opens nothing", async () => {
  const file = fileOf("ann\nbob # Bob\n");
  await using server = await serveConfig("config.yaml", MODELS, "--api-key-file", file);
  expect(await statusOf(server, "bob")).toBe(200);
  await refused(server, () => server.rewrite("models: ["));
  writeFileSync(file, "ann\n");
  await until(async () => (await statusOf(server, "bob")) === 401);
  await refused(server, () => rmSync(file));
  expect([await statusOf(server, ""), await statusOf(server, "ann")]).toEqual([401, 200]);
  writeFileSync(file, "# ann\n");
  await until(async () => (await statusOf(server, "ann")) === 401);
  server.rewrite(MODELS);
  await until(() => server.log().includes("the models have been read again"));
  expect(await statusOf(server, "")).toBe(401);
  writeFileSync(file, "bob\n");
  await until(async () => (await statusOf(server, "bob")) === 200);
});

test("any key may ask an outside server for a reply, and only an administrator's for anything else", async () => {
  await using server = await serveModels({ a: { command: doubleCommand() } }, "--api-key", "ann,bob");
  const asBob = { headers: { "x-api-key": "bob" } };
  expect((await server.post("/upstream/a/v1/chat/completions", saying("a", "Hi"), asBob)).status).toBe(200);
  expect((await server.post("/upstream/a/slots/0?action=erase", {}, asBob)).status).toBe(403);
  expect([
    await statusOf(server, "bob", "/upstream/a/state"),
    await statusOf(server, "ann", "/upstream/a/state"),
  ]).toEqual([403, 200]);
  const stop = (key: string) => runEngine(["stop", "--url", server.url, "--api-key", key]);
  expect(await stop("bob")).toMatchObject({ code: 1, stderr: expect.stringContaining("an administrator's API key") });
  expect(await stop("ann")).toMatchObject({ code: 0, stderr: "unloaded a\n" });
});

test.each([
  [[], [], "127.0.0.1:8080"],
  [["--port", "9"], [], "127.0.0.1:9"],
  [[], ["ann"], "0.0.0.0:8080"],
  [["-listen", ":9"], [], "0.0.0.0:9"],
])("in llama-swap's place, %j and the keys %j listen on %s", (args, apiKeys, address) => {
  const { host, port } = apiSettings(parseFlags(args, KNOWN), { apiKeys }, true);
  expect(`${host}:${port}`).toBe(address);
});

test("an engine that cannot be kept off the network starts only when the user asks for that", async () => {
  const { code, stderr } = await runEngine(["serve", "--engine", "zinc", "-m", "/a.gguf", "--port", "0"]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("start engine with --expose-engine")]);
});

test("another engine listens where no page would look, and its prompts go through no proxy", async () => {
  const bin = scratchFolder();
  const double = `"${process.execPath}" "${join(import.meta.dir, "../server/outside/engine-double.ts")}"`;
  writeFileSync(join(bin, "flm"), `#!/bin/sh\nDOUBLE_OF=flm exec ${double} "$@"\n`, { mode: 0o755 });
  const proxied: string[] = [];
  await using proxy = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    fetch: ({ url }) => Response.json(proxied.push(url)),
  });
  const env = { PATH: bin + delimiter + process.env.PATH, http_proxy: proxy.url.origin, no_proxy: "127.0.0.1" };
  await using server = await startServer(["--engine", "fastflowlm", "-m", "qwen3:0.6b"], { env });
  const { choices } = await server.json("/v1/chat/completions", saying("any", "report"));
  expect(JSON.parse(choices[0].message.content).args.join(" ")).toMatch(/--host 127\.[1-9]\d*\.\d+\.\d+ --cors 0/);
  expect(proxied).toEqual([]);
});
