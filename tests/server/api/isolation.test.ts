import { expect, test } from "bun:test";
import fc from "fast-check";
import { logOutput } from "../../../src/common/support/log.ts";
import { allRoutes } from "../../../src/server/api/endpoints.ts";
import { LIMITS } from "../../../src/server/api/limits.ts";
import { AdapterScales } from "../../../src/server/chat/adapter-scales.ts";
import { finish, HELLO, ServiceDouble, say, startApi, USAGE } from "./double.ts";

type Api = Awaited<ReturnType<typeof startApi>>;

const KEYS = { apiKeys: ["admin", "ann", "bob"] };
const stopped = new AbortController();
const TABLE = allRoutes(stopped.signal, false, async () => undefined);
stopped.abort();

/** Every spelling of every route, both by itself and under `/upstream`. */
const TARGETS = TABLE.flatMap(({ method, paths }) =>
  paths.flatMap((path) => [path, `/upstream/org/tiny${path}`]).map((path) => ({ method, path })),
);

/** One body that every dialect takes, so that a request gets past the checks of a route that is added later too. */
const BODY = { ...HELLO, model: "org/tiny", prompt: "Hi", input: "Hi", content: "Hi", max_tokens: 9, stream: false };

/** What a key might try. `ID` and `ITEM` become the ids of Ann's stored response and of its message. */
const BODIES = [
  BODY,
  { ...BODY, keep_alive: 0, priority: -1 },
  { model: "org/tiny", keep_alive: 0 },
  { model: "other/repository", stream: false },
  { ...BODY, previous_response_id: "ID" },
  { ...BODY, input: [{ type: "item_reference", id: "ITEM" }] },
  [{ id: 0, scale: 0.25 }],
];

const attempt = fc.record({
  body: fc.constantFrom(...BODIES),
  parameter: fc.constantFrom("ID", "ITEM", "0", "org/tiny"),
  query: fc.constantFrom("", "?action=erase", "?action=erase&scope=memory&model=tiny"),
});

function serviceDouble(): ServiceDouble {
  const service = new ServiceDouble();
  service.facts.adapters = [{ path: "/adapter.gguf", scale: 1 }];
  service.facts.scalesAdapters = true;
  service.chat.adapters = new AdapterScales(service.facts);
  service.download = async (repository) => void service.changes.push(`download ${repository}`);
  return service;
}

/** Ann's work leaves a trace wherever the server keeps any: in the store, the log, the metrics and the slots. */
async function annWorks(api: Api, secret: string): Promise<{ ID: string; ITEM: string }> {
  const { service } = api;
  const { script } = service;
  service.script = () => [...say(secret), finish({ reason: "end" }, { ...USAGE, promptTokens: 100 + secret.length })];
  const { id, output } = await (await api.as("ann", "/v1/responses", { body: { input: secret } })).json();
  service.script = script;
  logOutput("org/tiny", secret);
  const { generatedTokens, promptTokens, cachedTokens, usedCells, running, queued } = service.metrics;
  for (const series of [generatedTokens, promptTokens, cachedTokens, usedCells, running, queued])
    series.inc(secret.length);
  service.slotTokens = secret.length;
  return { ID: id, ITEM: output[0].id };
}

/** A reply without what differs from one run to the next. */
async function steady(response: Response): Promise<string> {
  const varying =
    /"(time|created|created_at|completed_at|first_token_ms|\w+_duration)":("[^"]*"|[\d.e-]+)|[0-9a-f]{32}/g;
  return `${response.status} ${(await response.text()).replace(varying, "")}`;
}

test("whatever one key asks of any route, it learns and changes nothing of another's", async () => {
  const attempts = fc.tuple(...TARGETS.map((target) => attempt.map((tried) => ({ ...target, ...tried }))));
  const inAnyOrder = attempts.chain((all) => fc.shuffledSubarray(all, { minLength: all.length }));
  // Chance would seldom pair a route with the one body, id and query that it acts on.
  const everyPair = TARGETS.flatMap((target) =>
    BODIES.map((body, index) => ({ ...target, body, parameter: index % 2 ? "ID" : "0", query: "?action=erase" })),
  );
  const property = fc.asyncProperty(fc.string({ minLength: 1 }), inAnyOrder, async (secret, tries) => {
    await using withAnn = await startApi(KEYS, serviceDouble());
    const ids = await annWorks(withAnn, secret);
    // It starts later, so that its log lacks Ann's line.
    await using withoutAnn = await startApi(KEYS, serviceDouble());
    const annSees = async () =>
      Promise.all(
        [`/v1/responses/${ids.ID}`, "/activity", "/lora-adapters", "/v1/models"].map((path) =>
          withAnn.as("ann", path).then(steady),
        ),
      );
    const before = await annSees();
    expect(before[0]).toStartWith("200");
    const withIds = (text: string) => text.replace(/\b(ID|ITEM)\b/g, (name) => ids[name]);

    for (const { method, path, body, parameter, query } of tries) {
      const url = withIds(path.replace(/:id|\*/, parameter)) + query;
      const sent = { method, body: method === "GET" ? undefined : JSON.parse(withIds(JSON.stringify(body))) };
      const [seen, expected] = await Promise.all(
        [withAnn, withoutAnn].map((api) => api.as("bob", url, sent).then(steady)),
      );
      expect([method, url, seen]).toEqual([method, url, expected]);
      expect([method, url, withAnn.service.changes]).toEqual([method, url, []]);
    }
    expect(await annSees()).toEqual(before);
    const [anns, ...bobs] = withAnn.service.requests;
    expect(bobs.length).toBeGreaterThan(0);
    expect(bobs.filter(({ cacheSalt, priority = 0 }) => cacheSalt === anns.cacheSalt || priority < 0)).toEqual([]);
  });
  await fc.assert(property, { seed: 28, numRuns: 6, examples: [["a secret", everyPair]], endOnFailure: true });
});

test("no route changes anything, or takes a model, for a GET that a foreign page may have sent", async () => {
  await using api = await startApi({}, serviceDouble());
  const headers = { "user-agent": "Mozilla/5.0 Gecko/20100101 Firefox/140.0" };
  for (const { path } of TARGETS.filter(({ method }) => method === "GET")) {
    for (const method of ["GET", "HEAD"]) {
      const leaving = new AbortController();
      logOutput("org/tiny", "The headers of the log's stream go out with its first line.");
      await fetch(api.url + path.replace(/:id|\*/, "org/tiny"), { method, headers, signal: leaving.signal });
      leaving.abort();
      expect([method, path, api.service.changes, api.service.acquired]).toEqual([method, path, [], []]);
    }
  }
});

test("a key that fills its store evicts its own responses alone", async () => {
  await using api = await startApi(KEYS);
  const store = async (key: string) =>
    (await (await api.as(key, "/v1/responses", { body: { input: "Hi" } })).json()).id;
  const ids = { ann: await store("ann"), bob: await store("bob") };
  api.service.script = () => [{ type: "content", text: "x".repeat(LIMITS.storedBytes / 8) }, finish()];
  for (let count = 0; count < 3; count++) await store("bob");
  const status = async (key: keyof typeof ids) => (await api.as(key, `/v1/responses/${ids[key]}`)).status;
  expect([await status("ann"), await status("bob")]).toEqual([200, 404]);
});

test("an administrator sees the requests of all keys, and another key its own", async () => {
  await using api = await startApi(KEYS);
  for (const key of ["ann", "bob", "ann"]) await api.as(key, "/v1/chat/completions", { body: HELLO });
  const seenBy = async (key: string) => (await api.as(key, "/activity")).json();
  expect((await seenBy("admin")).requests).toHaveLength(3);
  expect(await seenBy("ann")).toMatchObject({
    generated_tokens: 12,
    prompt_tokens: 12,
    requests: [{ id: 2 }, { id: 1 }],
  });
});
