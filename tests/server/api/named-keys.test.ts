import { afterEach, expect, setSystemTime, spyOn, test } from "bun:test";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { log } from "../../../src/common/support/log.ts";
import { Ledger, today } from "../../../src/server/keys/ledger.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { until } from "../../support/until.ts";
import { aborted, HELLO, say, startApi } from "./double.ts";

const CHAT = "/v1/chat/completions";

/** Each key is its own name. */
const named = (name: string, terms = {}) => ({
  name,
  role: "user",
  created: "",
  sha256: Bun.SHA256.hash(name, "hex"),
  ...terms,
});
const OWNER = named("owner", { role: "admin" });
const ROW = { key: "a", model: "m", requests: 1, prompt_tokens: 2, cached_tokens: 9, generated_tokens: 3 };

afterEach(() => setSystemTime());

test("the log, the metrics, /activity and /usage say whose request it was, and a user sees only its own", async () => {
  using lines = spyOn(log, "info").mockImplementation(() => {});
  await using api = await startApi({ namedKeys: [named("tablet"), OWNER], logRequests: true });
  for (const key of ["tablet", "owner"]) await api.as(key, CHAT, { body: HELLO });
  expect(lines.mock.calls[0][0]).toContain("200: key tablet, org/tiny, 10 tokens in");
  expect(api.service.requests.map(({ owner }) => owner)).toEqual([named("tablet").sha256, OWNER.sha256]);
  expect(await (await api.as("owner", "/metrics")).text()).toContain(
    'engine_key_tokens_total{key="tablet",model="org/tiny",kind="generated"} 6',
  );
  const seen = async (key: string, path: string) => (await api.as(key, path)).json();
  expect((await seen("owner", "/activity")).requests.map(({ key }) => key)).toEqual(["owner", "tablet"]);
  expect((await seen("owner", "/usage")).usage).toHaveLength(2);
  expect((await seen("tablet", "/usage")).usage).toEqual([
    {
      day: today(),
      key: "tablet",
      model: "org/tiny",
      requests: 1,
      prompt_tokens: 6,
      cached_tokens: 4,
      generated_tokens: 6,
    },
  ]);
  expect((await api.as("tablet", "/metrics")).status).toBe(403);
});

test("a key reaches no other model than its own, by any route", async () => {
  await using api = await startApi({
    namedKeys: [named("other", { models: ["big"] }), named("own", { models: ["TINY"] })],
  });
  const body = { ...HELLO, model: "tiny", max_tokens: 5, input: "a", prompt: "a", content: "a" };
  const routes = [CHAT, "/v1/messages", "/v1/responses", "/api/chat", "/completion", "/tokenize", "/models/load"];
  for (const path of routes) expect([path, (await api.as("other", path, { body })).status]).toEqual([path, 403]);
  expect((await api.as("other", "/upstream/tiny/props")).status).toBe(404);
  expect((await (await api.as("other", "/v1/models")).json()).data).toEqual([]);
  expect(api.service.acquired).toEqual([]);
  expect((await api.as("own", CHAT, { body })).status).toBe(200);
});

test("a spent budget is refused at once, also after a restart, and comes back the next day", async () => {
  const settings = { namedKeys: [named("tablet", { daily_tokens: 20 })], usageFolder: scratchFolder() };
  const ask = ({ url }) =>
    new OpenAI({ baseURL: `${url}/v1`, apiKey: "tablet" }).chat.completions.create({ ...HELLO, model: "tiny" });
  setSystemTime(new Date(2027, 0, 5, 23));
  {
    await using api = await startApi(settings);
    for (const _ of [12, 24]) await ask(api);
  }
  await using api = await startApi(settings);
  const refusal = await ask(api).catch((error) => error);
  expect([refusal.status, refusal.code, refusal.headers.get("retry-after")]).toEqual([
    429,
    "insufficient_quota",
    "3600",
  ]);
  expect((await (await api.as("tablet", "/activity")).json()).requests).toMatchObject([{ refusal: "budget" }]);
  setSystemTime(new Date(2027, 0, 6));
  expect((await ask(api)).choices).toHaveLength(1);
});

test("a reply that its client cuts short is charged", async () => {
  await using api = await startApi({ namedKeys: [OWNER] });
  api.service.script = async function* (_, signal) {
    yield* say("ab");
    await aborted(signal);
  };
  const client = new AbortController();
  await api.post(CHAT, { ...HELLO, stream: true }, { signal: client.signal, headers: { "x-api-key": "owner" } });
  client.abort();
  const row = await until(async () => (await (await api.as("owner", "/usage")).json()).usage[0]);
  expect(row).toMatchObject({ prompt_tokens: 10, generated_tokens: 2 });
});

test("servers add to one file of usage, and leave alone one that they cannot read", async () => {
  const folder = scratchFolder();
  const ledgers = [await Ledger.open(folder), await Ledger.open(folder)];
  for (const ledger of ledgers) ledger.record(ROW);
  await Promise.all(ledgers.map((ledger) => ledger.save()));
  expect((await Ledger.open(folder)).spentToday("a")).toBe(10);

  using warnings = spyOn(log, "warn").mockImplementation(() => {});
  const file = Bun.file(join(folder, `${today().slice(0, 7)}.json`));
  await file.write('{"version":2}');
  const ledger = await Ledger.open(folder);
  ledger.record(ROW);
  await ledger.save();
  expect([await file.text(), ledger.spentToday("a"), warnings.mock.calls.length]).toEqual(['{"version":2}', 5, 1]);
});

test("every reply has a request id, which is the client's own if that is one plain word", async () => {
  using lines = spyOn(log, "info").mockImplementation(() => {});
  await using api = await startApi({ logRequests: true });
  const idOf = async (path: string, id: string, stream = false) =>
    (await api.post(path, { ...HELLO, stream }, { headers: { "x-request-id": id } })).headers.get("x-request-id");
  expect([await idOf(CHAT, "mine-1"), await idOf(CHAT, "s", true), await idOf("/none", "n")]).toEqual([
    "mine-1",
    "s",
    "n",
  ]);
  expect(lines.mock.calls[0][0]).toEndWith(", id mine-1");
  expect(await idOf(CHAT, "two words")).toMatch(/^req_\w{16}$/);
  const client = new Anthropic({ baseURL: api.url, apiKey: "none" });
  const message = await client.messages.create({ ...HELLO, model: "any", max_tokens: 9 });
  expect(message._request_id).toStartWith("req_");
});
