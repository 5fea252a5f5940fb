import { afterAll, describe, expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ENGINE, freePort, scratchFolder, startServer, TEST_CACHE, until } from "../support/engine.ts";
import { signalWorker } from "../support/processes.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const FLAGS = ["-m", await syntheticModel("dense"), "-c", "512"];

describe("input that only the model's own code can judge", async () => {
  const server = await startServer([...FLAGS, "--verbose"]);
  afterAll(server.stop);
  const chain = Array.from({ length: 30_000 }, (_, index) => `r${index} ::= r${index + 1}`).join("\n");

  test.each([
    ["a token id beyond the vocabulary", { prompt: [65, 1_000_000] }, "token id 1000000"],
    ["a bias on such an id", { logit_bias: [[1_000_000, 1]] }, "logit_bias"],
    ["a prompt that fills the context", { prompt: Array(512).fill(65) }, "exceeds the available context size"],
    ["a prompt too long to be worth tokenizing", { prompt: "a".repeat(1e6) }, "far exceeds"],
    ["a grammar that is cut short", { grammar: 'root ::= ("a"' }, "grammar"],
    ["a grammar with left recursion", { grammar: 'root ::= root "a"' }, "left recursion"],
    ["a grammar nested deep enough to overflow a stack", { grammar: `root ::= ${"(".repeat(2e5)}` }, "grammar"],
    ["a grammar chained as deep", { grammar: `root ::= r0\n${chain}\nr30000 ::= "a"` }, "grammar"],
    ["a grammar that allows no token", { grammar: "root ::= <[999999]>" }, "no next token"],
    ["a repetition from more to fewer", { grammar: 'root ::= "a"{5,2}' }, "does not parse"],
    ["left recursion behind an empty rule", { grammar: 'root ::= a root "x" | "y"\na ::= b\nb ::= ""' }, "ambiguous"],
    ["a grammar whose readings double", { grammar: 'root ::= "(" root "a" | "(" root "b"', n_predict: 99 }, "grammar"],
    ["a schema that refers to itself alone", { json_schema: { $ref: "#" } }, "recursion"],
    ["a schema that begins with itself", { json_schema: { anyOf: [{ $ref: "#" }, { type: "null" }] } }, "recursion"],
  ])("%s is a 400, and ends no worker", async (_, fields, cause) => {
    const response = await server.post("/completion", { prompt: "secret", n_predict: 2, ...fields });
    expect([response.status, (await response.json()).error.message]).toEqual([400, expect.stringContaining(cause)]);
    expect(await server.metric("engine_worker_restarts_total")).toBe(0);
    expect(server.log()).not.toContain("secret");
  });
});

test("a policy as Notepad saves it, with device names in capitals, reads as the clean one does", async () => {
  const path = join(scratchFolder(), "mes règles.json");
  const policy =
    '\ufeff// mine\r\n{"default": "CPU", "classes": {"code": {"device": "HRX"}, "short": {"device": "Cpu", "why": "my rule"},},}\r\n';
  writeFileSync(path, policy, "utf16le");
  await using server = await startServer([...FLAGS, "--route-policy", path]);
  const { headers } = await server.post("/completion", { prompt: "Hi", n_predict: 1 });
  expect(headers.get("x-engine-route")).toContain("my rule");
});

test.each([
  [["--host", "0.0.0.0"], true],
  [["--host", "0.0.0.0", "--api-key", "key"], false],
  [[], false],
])("whether %j warns that anyone can use the server is %p", async (flags, warns) => {
  await using server = await startServer([...FLAGS, ...flags]);
  await until(() => server.log().includes("serving"));
  expect(server.log().includes("set --api-key")).toBe(warns);
});

test("the server outlives whatever was reading its log", async () => {
  const port = freePort();
  const command = [ENGINE, ...FLAGS, "-t", "1", "--cache-disk", "0", "--port", `${port}`];
  await using child = Bun.spawn(command, { env: { ...process.env, ENGINE_CACHE_DIR: TEST_CACHE }, stderr: "pipe" });
  await child.stderr.cancel();
  const complete = () =>
    fetch(`http://127.0.0.1:${port}/completion`, { method: "POST", body: '{"prompt": "Hi", "n_predict": 1}' });
  await until(() => child.exitCode !== null || complete().catch(() => undefined));
  await signalWorker({ child }, "SIGKILL");
  expect((await complete()).status).toBe(200);
});
