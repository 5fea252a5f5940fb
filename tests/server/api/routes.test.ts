import { expect, test } from "bun:test";
import { HELLO, startApi } from "./double.ts";

test.each([
  ["GET", "/slots/0", "/slots/0 takes POST, not GET"],
  ["DELETE", "/lora-adapters", "/lora-adapters takes GET or POST, not DELETE"],
  ["POST", "/v1/models/org/tiny", "/v1/models/org/tiny takes GET, not POST"],
  ["POST", "/", "/ takes GET, not POST"],
])("%s %s gets 405, but only with a key", async (method, path, message) => {
  await using api = await startApi({ apiKeys: ["ann"] });
  const response = await api.as("ann", path, { method });
  expect([response.status, (await response.json()).error.message]).toEqual([405, message]);
  expect((await api.as("nobody", path, { method })).status).toBe(401);
});

test("HEAD is answered wherever GET is", async () => {
  await using api = await startApi();
  for (const path of ["/", "/health", "/v1/models/org/tiny"])
    expect([path, (await fetch(api.url + path, { method: "HEAD" })).status]).toEqual([path, 200]);
});

test("under /upstream, a model of ours has its routes with parameters too, and none of the server's others", async () => {
  await using api = await startApi({ apiKeys: ["admin", "ann"] });
  const erase = (key: string) => api.as(key, "/upstream/org/tiny/slots/1?action=erase", { body: {} });
  expect([(await erase("ann")).status, api.service.changes]).toEqual([403, []]);
  expect(await (await erase("admin")).json()).toEqual({ id_slot: 1, n_erased: 42 });
  expect((await api.as("ann", "/upstream/tiny/v1/chat/completions", { body: HELLO })).status).toBe(200);
  for (const path of ["/unload", "/logs", "/upstream/tiny/health", "/v1/chat/completions", "/nothing"]) {
    const { error } = await (await api.as("admin", `/upstream/tiny${path}`)).json();
    expect(error.message).toBe(`org/tiny has no route ${path}`);
  }
});

test("the OpenAPI document gives a wildcard as a parameter, and leaves out other spellings and the page", async () => {
  await using api = await startApi();
  const { paths } = await api.get("/openapi.json");
  expect(paths["/v1/models/{id}"].get).toMatchObject({ operationId: "getV1ModelsById", parameters: [{ name: "id" }] });
  expect(Object.keys(paths["/v1/chat/completions"])).toEqual(["post"]);
  expect(["/", "/chat/completions", "/openapi.json"].filter((path) => path in paths)).toEqual([]);
});

test("a model of ours answers llama-swap's paths without a version", async () => {
  await using api = await startApi({ apiKeys: ["ann"] });
  for (const path of ["/v/chat/completions", "/v/messages"]) {
    expect([
      (await api.as("ann", path, { body: HELLO })).status,
      (await api.as("nobody", path, { body: HELLO })).status,
    ]).toEqual([200, 401]);
  }
});
