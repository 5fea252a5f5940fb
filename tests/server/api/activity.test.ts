import { expect, test } from "bun:test";
import { RequestError } from "../../../src/common/support/errors.ts";
import { RECENT_REQUESTS } from "../../../src/server/api/replies/request-log.ts";
import { until } from "../../support/until.ts";
import { aborted, HELLO, say, startApi } from "./double.ts";

const CHAT = "/v1/chat/completions";

test("/activity lists requests newest first, with their routes and nothing that they said", async () => {
  await using api = await startApi();
  const secret = { model: "private", messages: [{ role: "user", content: "private" }] };
  await api.json(CHAT, secret);
  api.service.script = () => {
    throw new RequestError("invalid", "private is not allowed");
  };
  await api.refusal("/v1/completions", { prompt: "private" });
  const activity = await api.get("/activity");
  expect(activity.requests).toMatchObject([
    { id: 2, path: "/v1/completions", state: "failed", failure: "invalid" },
    { id: 1, state: "done", model: "org/tiny", route: { device: "CPU" }, prompt_tokens: 10, generated_tokens: 6 },
  ]);
  expect(JSON.stringify(activity)).not.toContain("private");
});

test("a request shows while it runs, and as cancelled once its client leaves", async () => {
  await using api = await startApi();
  api.service.script = async function* (_, signal) {
    yield* say("ab");
    await aborted(signal);
  };
  const client = new AbortController();
  await api.post(CHAT, { ...HELLO, stream: true }, { signal: client.signal });
  const latest = async () => (await api.get("/activity")).requests[0];
  expect(await latest()).toMatchObject({ state: "generating", generated_tokens: 2 });
  client.abort();
  await until(async () => (await latest()).state !== "generating");
  expect((await latest()).state).toBe("cancelled");
});

test("only the latest requests are kept, and looking loads no model", async () => {
  await using api = await startApi();
  for (let sent = 0; sent <= RECENT_REQUESTS; sent++) await api.json(CHAT, HELLO);
  await api.service.unload();
  const { requests, models } = await api.get("/activity");
  expect([requests.length, requests.at(-1).id]).toEqual([RECENT_REQUESTS, 2]);
  expect(models).toEqual([{ id: "org/tiny", state: "unloaded" }]);
});
