import { expect, test } from "bun:test";
import { copyFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readSwapCatalog } from "../../src/serving/llama-swap/catalog.ts";
import { freePort, scratchFolder, spawnEngine, startServer, until } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { DOUBLE, haveEnded, reportOf, saying, serveConfig } from "./rig.ts";

const MODEL = await syntheticModel("dense");

/** `@{NAME}` stands for a macro, whose own spelling a template would take. */
const yaml = (text: string) => `macros:\n  double: ${DOUBLE.join(" ")} --port @{PORT}\n${text}`.replaceAll("@{", "${");
const serveYaml = (text: string, ...flags: string[]) => serveConfig("config.yaml", yaml(text), ...flags);

function fileOf(text: string | Uint8Array): string {
  const file = join(scratchFolder(), "config.yaml");
  writeFileSync(file, text);
  return file;
}

test("llama-swap's command line starts it, with its keys, macros, filters and names", async () => {
  const port = freePort();
  const file = fileOf(
    yaml(`  warmth: 0.5
apiKeys: ["@{env.KEY}"]
logLevel: debug
models:
  org/one:
    macros: { warmth: 0.25 }
    cmd: |
      # A comment, with @{no_such_macro} and a ' in it.
      @{double} \\
        --id "@{MODEL_ID} too"
    env: ["MARK=a=b"]
    name: One
    aliases: [first]
    useModelName: theirs
    metadata: { warmth: "@{warmth}" }
    sendLoadingState: true
    filters:
      stripParams: "top_k, model"
      setParams: { temperature: "@{warmth}" }
      setParamsByID:
        "@{MODEL_ID}:high": { temperature: 2 }
  hidden: { cmd: "@{double}", unlisted: true }
`),
  );
  const child = spawnEngine(["-config", file, "-listen", `127.0.0.1:${port}`, "-watch-config"], {
    env: { KEY: "secret" },
  });
  const headers = { authorization: "Bearer secret" };
  const ask = async (path: string, body?: object) =>
    (
      await fetch(`http://127.0.0.1:${port}${path}`, {
        headers,
        ...(body && { method: "POST", body: JSON.stringify(body) }),
      })
    ).json();
  const report = async (model: string) =>
    JSON.parse(
      (await ask("/v1/chat/completions", saying(model, "Hi", { top_k: 5, temperature: 1 }))).choices[0].message.content,
    );
  try {
    const { data } = await until(() => ask("/v1/models").catch(() => undefined));
    expect(data).toMatchObject([{ id: "org/one", name: "One", meta: { llamaswap: { warmth: 0.25 } } }]);
    expect((await fetch(`http://127.0.0.1:${port}/v1/models`)).status).toBe(401);
    const first = await report("first");
    expect(first.body).toEqual({ ...saying("theirs", "Hi"), temperature: 0.25 });
    expect([first.MARK, first.args.slice(2)]).toEqual(["a=b", ["--id", "org/one too"]]);
    expect((await report("org/one:high")).body.temperature).toBe(2);
    expect((await ask("/upstream/org/one/state?a=1")).search).toBe("?a=1");
    expect((await ask("/running")).running).toMatchObject([{ model: "org/one", state: "ready", name: "One", ttl: 0 }]);
    expect((await report("hidden")).body.model).toBe("hidden");
    expect((await ask("/running")).running).toMatchObject([{ model: "hidden" }]);
  } finally {
    child.kill();
  }
  expect(await child.stderr.text()).toMatch(/have no effect here: logLevel, models.org\/one.sendLoadingState/);
});

test("groups decide who runs together, and hooks preload", async () => {
  await using server = await serveYaml(`models:
${["a", "b", "c", "d", "always"].map((name) => `  ${name}: { cmd: "@{double}" }`).join("\n")}
groups:
  together: { swap: false, exclusive: false, members: [c, d] }
  kept: { persistent: true, exclusive: false, members: [always] }
hooks: { on_startup: { preload: [always] } }
`);
  await until(async () => (await server.running()).includes("always"));
  const after = (model: string) => reportOf(server, model).then(server.running);
  expect(await after("a")).toEqual(["a", "always"]);
  expect(await after("c")).toEqual(["a", "always", "c"]);
  expect(await after("d")).toEqual(["a", "always", "c", "d"]);
  expect(await after("b")).toEqual(["always", "b"]);
  expect(await (await server.post("/api/models/unload/b", {})).text()).toBe("OK");
  expect(await server.running()).toEqual(["always"]);
  expect((await fetch(`${server.url}/unload`, { headers: { "sec-fetch-site": "cross-site" } })).status).toBe(403);
  expect(await (await server.get("/unload")).text()).toBe("OK");
  expect(await server.running()).toEqual([]);
});

test("cmdStop runs, a server that will not stop is killed, and concurrencyLimit holds", async () => {
  const stopped = join(scratchFolder(), "stopped-");
  await using server = await serveYaml(`unloadTimeout: 1
models:
  polite: { cmd: "@{double}", cmdStop: "touch ${stopped}@{PID}", ttl: 1 }
  deaf: { cmd: "@{double} --deaf", concurrencyLimit: 1 }
`);
  const { pids } = await server.stateOf("polite");
  await until(() => existsSync(stopped + pids[0]) && haveEnded(pids));
  const deaf = await server.stateOf("deaf");
  const open = await server.post("/v1/chat/completions", saying("deaf", "slow", { stream: true }));
  expect((await server.post("/v1/chat/completions", saying("deaf", "Hi"))).status).toBe(429);
  await open.text();
  await server.get("/unload");
  await until(() => haveEnded(deaf.pids));
});

test("a llama-server command runs natively where its flags allow, and the logs tell", async () => {
  await using server = await serveYaml(`models:
  native: { cmd: "/absent/llama-server --port @{PORT} --host 0.0.0.0 -m ${MODEL} -c 512 --jinja -ngl 99" }
  foreign: { cmd: "/absent/llama-server --port @{PORT} -m ${MODEL} --control-vector a.gguf" }
  double: { cmd: "@{double}" }
`);
  const response = await server.post("/v1/chat/completions", saying("native", "Hi", { max_tokens: 2 }));
  expect(response.headers.get("x-engine-route")).toContain("CPU");
  expect((await (await server.get("/upstream/native/props")).json()).default_generation_settings.n_ctx).toBe(512);
  expect((await server.json("/upstream/native/tokenize", { content: "A" })).tokens).toEqual([65]);
  expect(server.log()).toContain("foreign runs on its own llama-server, since --control-vector");

  await reportOf(server, "double");
  await until(async () =>
    /unloaded native to make way for double.*a request came/s.test(await (await server.get("/logs")).text()),
  );
  const reader = (await server.get("/logs/stream/double")).body.pipeThrough(new TextDecoderStream()).getReader();
  expect((await reader.read()).value).toBe("a request came\n");
  await reportOf(server, "double");
  expect((await reader.read()).value).toBe("a request came\n");
  await reader.cancel();
});

test("an edit takes effect and cuts no request, and a broken one changes nothing", async () => {
  const config = (mark: string, more = "") =>
    `groups: { all: { swap: false, members: [same, changed] } }\nmodels:\n  same: { cmd: "@{double}" }\n  changed: { cmd: "@{double}", env: [MARK=${mark}] }\n${more}`;
  await using server = await serveYaml(config("old"));
  const { pids } = await server.stateOf("same");
  const running = await server.post("/v1/chat/completions", saying("changed", "slow", { stream: true }));
  server.rewrite(yaml(config("new", '  added: { cmd: "@{double}" }')));
  await until(() => server.log().includes("there are 3"));
  expect((await reportOf(server, "changed")).MARK).toBe("new");
  expect(await running.text()).toMatch(/old.*\[DONE\]/s);
  expect((await server.stateOf("same")).pids).toEqual(pids);

  server.rewrite("models: [");
  await until(() => server.log().includes("the models stay as they were"));
  expect((await reportOf(server, "added")).body.model).toBe("added");
});

test("a model that is put in the folder is offered", async () => {
  const folder = scratchFolder();
  copyFileSync(MODEL, join(folder, "first.gguf"));
  await using server = await startServer(["--models", folder]);
  copyFileSync(MODEL, join(folder, "second.gguf"));
  await until(async () => (await server.openai.models.list()).data.some(({ id }) => id === "second"));
});

test("a file as editors save it gives the same models", () => {
  const text = yaml(
    'models:\n\n  1: &base\n    cmd: |\n      @{double}\n      -x\n    ttl: "5"\n  b:\n    <<: *base\n    aliases:\n',
  );
  const expected = readSwapCatalog(fileOf(text)).entries;
  expect(expected.map(({ name, idleSeconds }) => [name, idleSeconds])).toEqual([
    ["1", 5],
    ["b", 5],
  ]);
  for (const bytes of [
    Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`),
    Buffer.from(`\ufeff${text}`, "utf16le"),
  ]) {
    expect(readSwapCatalog(fileOf(bytes)).entries).toEqual(expected);
  }
});

test.each([
  ['models: { a: { cmd: "@{absent}" } }', "models.a.cmd: there is no macro absent"],
  ['models: { a: { cmd: "@{env.ABSENT_VARIABLE}" } }', "ABSENT_VARIABLE is not set"],
  ['  loop: "x @{loop}"\nmodels: { a: { cmd: "@{loop}" } }', "the macro loop holds itself"],
  ["models: { a: { ttl: 3 } }", "models.a.cmd is missing"],
  ["models: { a: { cmd: x, ttl: soon } }", "models.a.ttl"],
  ["models: { a: { cmd: 'x \"y' } }", "a quote that is never closed"],
  ["", "has no models"],
])("%j is refused with its cause", (text, cause) => {
  expect(() => readSwapCatalog(fileOf(yaml(text)))).toThrow(cause);
});
