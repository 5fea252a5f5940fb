import { afterAll, describe, expect, test } from "bun:test";
import { copyFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { keysOfCommand } from "../../../src/server/outside/command-keys.ts";
import { macro } from "../../../src/server/outside/spec.ts";
import { readSwapCatalog } from "../../../src/server/serving/llama-swap/catalog.ts";
import { checkRedirects } from "../../../src/server/serving/redirects.ts";
import { freePort, scratchFolder, spawnEngine, startServer, until } from "../../support/engine.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { DOUBLE, haveEnded, reportOf, saying, serveConfig } from "./rig.ts";

const MODEL = await syntheticModel("dense");

/** `@{NAME}` stands for a macro, whose own spelling a template would take. */
const yaml = (text: string) => `macros:\n  double: ${DOUBLE.join(" ")} --port @{PORT}\n${text}`.replaceAll("@{", "${");

/** A config that starts commands has ports of its own, since other test files would count from the same default. */
const START_PORT = freePort();
const servedYaml = (text: string) => `${yaml(text)}\nstartPort: ${START_PORT}\n`;
const serveYaml = (text: string, ...flags: string[]) => serveConfig("config.yaml", servedYaml(text), ...flags);

function fileOf(text: string | Uint8Array): string {
  const file = join(scratchFolder(), "config.yaml");
  writeFileSync(file, text);
  return file;
}

test("llama-swap's command line starts it, with its keys, macros, filters and names", async () => {
  const port = freePort();
  const file = fileOf(
    servedYaml(`  warmth: 0.5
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
  server.rewrite(servedYaml(config("new", '  added: { cmd: "@{double}" }')));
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

test("words that look like numbers stay as they are written, and numbers stay numbers", () => {
  const { entries, apiKeys } = readSwapCatalog(
    fileOf(
      yaml(`  version: 3.10
  warmth: 0.50
  pin: 007
apiKeys: [123e4567, 0012345, 0x1F, true, "@{pin}"]
groups: { 1.0: { members: [3.10] } }
models:
  3.1: { cmd: 1.50 }
  3.10:
    cmd: run --version @{version} --id @{MODEL_ID}
    env: ["PIN=@{pin}"]
    aliases: [1e3, 1.0, "@{version}0"]
    useModelName: "@{version}"
    ttl: 010
    metadata: { 2.0: 123e4567, zip: 01234, warmth: "@{warmth}" }
    filters: { setParams: { temperature: 0.50, stream: false, stop: [1, null] } }
`),
    ),
  );
  expect(apiKeys).toEqual(["123e4567", "0012345", "0x1F", "true", "007"]);
  expect(entries).toMatchObject([
    { name: "3.1", source: { outside: { launch: { command: ["1.50"] } } } },
    {
      name: "3.10",
      aliases: ["1e3", "1.0", "3.100"],
      idleSeconds: 10,
      group: { name: "1.0" },
      source: {
        outside: {
          model: "3.10",
          launch: { command: ["run", "--version", "3.10", "--id", "3.10"], environment: { PIN: "007" } },
        },
      },
      about: { metadata: { "2.0": "123e4567", zip: "01234", warmth: 0.5 } },
      filters: { set: { temperature: 0.5, stream: false, stop: [1, null] } },
    },
  ]);
});

const ONE_MODEL = "models:\n  a:\n    cmd: x\n";

test.each([
  [`${ONE_MODEL}   ttl: 1`, "line 6: "],
  [`${ONE_MODEL}    ttl: soon`, "line 6: models.a.ttl"],
  [`${ONE_MODEL}    env:\n      - A=1\n      - B=@{absent}`, "line 8: models.a.env.1: there is no macro"],
  [`${ONE_MODEL}    cmdStop: a 'hunter2`, "line 6: models.a.cmdStop has a quote"],
  [`${ONE_MODEL}apiKeys: [hunter2]\napiKeys: []`, "line 7: Map keys must be unique"],
  [`${ONE_MODEL}apiKeys: ["hunter2]`, "line 6: "],
  [`${ONE_MODEL}apiKeys: [*hunter2]`, "line 6: this * refers to no anchor"],
  [`${ONE_MODEL}apiKeys: { sam: hunter2 }`, "line 6: apiKeys: expected array"],
  [`${ONE_MODEL}apiKeys:\n  - #hunter2`, "line 7: apiKeys.0: expected a key"],
  [`${ONE_MODEL}apiKeys: ["@{env.ABSENT_VARIABLE}"]`, "line 6: apiKeys.0: the environment variable"],
  ...["apikeys", "api_keys", "apiKey", "apiKyes", "keys"].map((name) => [
    `${ONE_MODEL}${name}: [hunter2]`,
    `line 6: ${name} would protect nothing: write apiKeys`,
  ]),
  [`${ONE_MODEL}adminKey: hunter2`, "write adminKeys"],
  [`${ONE_MODEL}    apiKeys: [hunter2]`, "line 6: models.a.apiKeys would protect nothing"],
  [`${ONE_MODEL}  apiKeys: [hunter2]`, "line 6: models.apiKeys"],
  [`  apiKeys: [hunter2]\n${ONE_MODEL}`, "line 3: macros.apiKeys"],
])("%j is refused with its line, and without its secret", (text, cause) => {
  const read = () => readSwapCatalog(fileOf(yaml(text)));
  expect(read).toThrow(cause);
  expect(read).not.toThrow("hunter2");
});

test("hundreds of models may share an anchor, and anchors that multiply are refused", () => {
  const many = Array.from({ length: 500 }, (_, index) => `  m${index}: { <<: *base }\n`).join("");
  expect(readSwapCatalog(fileOf(`base: &base { cmd: x }\nmodels:\n${many}`)).entries).toHaveLength(500);
  const levels = Array.from(
    { length: 20 },
    (_, index) => `l${index + 1}: &l${index + 1} [${`*l${index},`.repeat(9)}]\n`,
  );
  expect(() => readSwapCatalog(fileOf(`l0: &l0 [x]\n${levels.join("")}`))).toThrow("alias count");
});

test("no secret of a command is shown by a route, an error or the log, even if the command prints it", async () => {
  const secrets = ["from-the-environment", "in-a-flag", "in-a-variable", "in-a-url", "no-flag-owns-it"];
  const file = fileOf(
    servedYaml(`models:
  up:
    cmd: "@{double} --anything @{env.TOKEN} --api-key in-a-flag --mirror=https://me:in-a-url@a.test -c @{env.SIZE}"
  loud:
    cmd: sh -c 'printf "$HF_TOKEN from-the-"; sleep 0.1; echo environment $0 --api-key=in-a-flag' @{env.TOKEN}
    env: [HF_TOKEN=in-a-variable]
  shell: { cmd: "HF_TOKEN=in-a-variable serve" }
  native: { cmd: "/absent/llama-server -m a.gguf @{env.STRAY}" }
`),
  );
  const env = { TOKEN: secrets[0], STRAY: secrets[4], SIZE: "512" };
  await using server = await startServer(["--config", file, "-v"], { env });
  const failure = await (await server.post("/v1/chat/completions", saying("loud", "Hi"))).text();
  expect(failure).toContain(macro("its last line was: *** ", "env.TOKEN"));
  expect(await (await fetch(`${server.url}/upstream/shell/x`)).text()).toContain("HF_TOKEN=*** is not on the PATH");
  const reply = await server.openai.withOptions({ apiKey: "in-a-flag" }).chat.completions.create(saying("up", "Hi"));
  expect(JSON.parse(reply.choices[0].message.content).args).toEqual(expect.arrayContaining(secrets.slice(0, 2)));
  const paths = ["/running", "/logs", "/v1/models", "/api/ps", "/api/tags", "/activity", "/metrics"];
  const shown = await Promise.all(paths.map(async (path) => (await fetch(server.url + path)).text()));
  expect(shown[0]).toContain("--api-key *** --mirror=https://me:***@a.test -c 512");
  expect(secrets.filter((secret) => [failure, server.log(), ...shown].join().includes(secret))).toEqual([]);
});

describe("a config with selectors, profiles and a matrix", async () => {
  const server = await serveYaml(`models:
  a:
    cmd: "@{double} --id a"
    filters:
      stripParams: top_k
      setParams: { max_tokens?: 99, top_k?: 3, stop: null, chat_template_kwargs.mood?: calm }
  b: { cmd: "@{double} --id b", aliases: [bee] }
  locked: { cmd: "@{double} --api-key its-own-key" }
matrix:
  sets: { both: a & b }
selectors:
  ready: { strategy: warm, targets: [a, bee], name: Whichever is loaded }
  spread: { strategy: spillover, targets: [a, b], unlisted: true }
profiles:
  night:
    pins: { work: ready, a: ~ }
`);
  afterAll(() => server.stop());
  const CHAT = "/v1/chat/completions";
  const takerOf = async (model: string) => (await reportOf(server, model)).args.at(-1);

  test("a warm selector takes the loaded model, and the matrix lets two run together", async () => {
    expect([await takerOf("b"), await takerOf("ready"), await takerOf("a"), await takerOf("ready")]).toEqual([
      ..."bbaa",
    ]);
    expect(await server.running()).toEqual(["a", "b"]);
  });

  test("a spillover selector takes the next model while the first is busy", async () => {
    const open = await server.post(CHAT, saying("spread", "wait", { stream: true }));
    expect(await takerOf("spread")).toBe("b");
    await open.body.cancel();
  });

  test("a key with a question mark yields to the client's value, and null is sent", async () => {
    const defaults = { max_tokens: 99, top_k: 3, stop: null, chat_template_kwargs: { mood: "calm" } };
    expect((await reportOf(server, "a")).body).toEqual(saying("a", "Hi", defaults));
    const own = { max_tokens: 0, chat_template_kwargs: { mood: null } };
    expect((await reportOf(server, "a", { ...own, top_k: 7 })).body).toEqual(
      saying("a", "Hi", { ...defaults, ...own }),
    );
  });

  const listed = async () => (await (await server.get("/v1/models")).json()).data.map(({ id }) => id);
  const activate = (name) =>
    fetch(`${server.url}/api/profiles/active`, { method: "PUT", body: JSON.stringify({ name }) });

  test("a profile's pins hold only while it is active", async () => {
    expect(await listed()).toEqual(["a", "b", "locked", "ready"]);
    expect([(await activate("day")).status, await (await activate("night")).json()]).toEqual([
      404,
      { active: "night" },
    ]);
    expect(await (await server.get("/api/profiles")).json()).toEqual({
      active: "night",
      profiles: [{ id: "night", description: "", pins: { work: "ready", a: "" } }],
    });
    expect([await takerOf("work"), (await listed()).at(-1)]).toEqual(["a", "work"]);
    expect([
      (await server.post(CHAT, saying("a", "Hi"))).status,
      (await server.get("/upstream/a/state")).status,
    ]).toEqual([404, 404]);
    await activate(null);
    expect((await server.post(CHAT, saying("work", "Hi"))).status).toBe(404);
  });

  test("voices are listed, and /v/ loses its prefix", async () => {
    expect(await (await server.get("/v1/audio/voices?model=ready")).json()).toEqual({
      pathname: "/v1/audio/voices",
      search: "?model=a",
    });
    expect((await server.json("/v/chat/completions", saying("b", "Hi"))).pathname).toBe("/chat/completions");
  });

  test("a command's own key is sent to it, and a server without keys asks the client for it", async () => {
    const statusWith = async (route: string, key: string) => {
      const body = JSON.stringify(saying("locked", "Hi"));
      return (await fetch(server.url + route, { method: "POST", body, headers: { "x-api-key": key } })).status;
    };
    for (const route of [CHAT, "/v1/messages"]) {
      expect([await statusWith(route, "its-own-key"), await statusWith(route, "another")]).toEqual([200, 401]);
    }
    expect([await server.running(), server.log().includes("its-own-key")]).toEqual([["locked"], false]);
  });
});

test("a command's key is found in each place that servers take it from", () => {
  const command = ["llama-server", "--api-key=one,two", "--api-key-file", fileOf("# keys\r\nthree\r\n\r\n")];
  expect(keysOfCommand({ command, environment: { VLLM_API_KEY: "four" } })).toEqual(["one", "two", "four", "three"]);
});

test("a selector or a pin that leads nowhere is refused", () => {
  const models = [{ name: "a", aliases: [] }];
  const check = (rules) => () => checkRedirects({ selectors: [], profiles: [], ...rules }, models);
  expect(check({ selectors: [{ name: "s", targets: ["a", "x"] }] })).toThrow('the target "x"');
  expect(check({ selectors: [{ name: "a", targets: ["a"] }] })).toThrow("both a selector and a model");
  expect(check({ profiles: [{ id: "p", pins: { off: "", on: "x" } }] })).toThrow('pins "x"');
});
