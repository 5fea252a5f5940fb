import { expect, spyOn, test } from "bun:test";
import { hostname } from "node:os";
import Anthropic from "@anthropic-ai/sdk";
import { Access } from "../../src/api/http/access.ts";
import { log } from "../../src/support/log.ts";
import { HELLO, SETTINGS, startApi } from "./double.ts";

const CHAT = "/v1/chat/completions";

test("every route but /health needs a key", async () => {
  await using api = await startApi({ apiKeys: ["one", "two"] });
  const { paths } = await (await fetch(`${api.url}/openapi.json`, { headers: { authorization: "Bearer two" } })).json();
  const open: string[] = [];
  for (const [path, methods] of Object.entries({ ...paths, "/openapi.json": { get: {} }, "/nothing": { get: {} } })) {
    const response = await fetch(api.url + path, { method: Object.keys(methods)[0]?.toUpperCase() });
    if (response.status !== 401) open.push(path);
  }
  expect(open).toEqual(["/health"]);
});

test("a key comes as a Bearer token or as x-api-key, and must match whole", async () => {
  await using api = await startApi({ apiKeys: ["secret"] });
  const ask = async (keys: object) =>
    new Anthropic({ baseURL: api.url, apiKey: null, authToken: null, ...keys }).messages.create({
      ...HELLO,
      model: "any",
      max_tokens: 9,
    });
  for (const keys of [{ apiKey: "secret" }, { authToken: "secret" }]) expect((await ask(keys)).role).toBe("assistant");
  for (const apiKey of ["secre", "secrets"]) await expect(ask({ apiKey })).rejects.toThrow("authentication_error");
});

test("on loopback a foreign Host is refused with the flag that allows it", async () => {
  await using api = await startApi({ allowedHosts: ["Box.test"] });
  const send = (host: string) => api.post(CHAT, HELLO, { headers: { host } });
  for (const host of ["localhost:1", "[::1]:8000", "127.0.0.1", "box.test:80"])
    expect((await send(host)).status).toBe(200);
  for (const host of ["other.test", "localhost.other.test", "127.0.0.1.other.test"]) {
    const response = await send(host);
    expect(response.status).toBe(403);
    expect((await response.json()).error.message).toContain(`--allow-host ${host}`);
  }
});

test("behind a proxy that passes Host on, an address or this machine's name passes, and a rebound name does not", async () => {
  await using api = await startApi();
  const send = async (host: string, origin = `http://${host}`) =>
    (await api.post(CHAT, HELLO, { headers: { host, origin, "x-forwarded-for": "192.0.2.9" } })).status;
  for (const host of ["192.0.2.7:8080", "[2001:db8::7]:8080", hostname(), `${hostname()}.local:8080`]) {
    expect([await send(host), await send(host, "http://other.test")]).toEqual([200, 403]);
  }
  for (const host of ["other.test:8080", "192.0.2.7.other.test", `${hostname()}.other.test`]) {
    expect(await send(host)).toBe(403);
  }
});

test("a cross-site page is refused with the flag that allows it", async () => {
  await using api = await startApi({ allowedOrigins: ["https://app.test/"] });
  const send = (origin: string) => api.post(CHAT, HELLO, { headers: { origin } });
  for (const origin of [api.url, "http://localhost:3000", "https://app.test"]) {
    expect((await send(origin)).headers.get("access-control-allow-origin")).toBe(origin);
  }
  for (const origin of ["https://other.test", "http://app.test", "null"]) {
    const response = await send(origin);
    expect([response.status, response.headers.get("access-control-allow-origin")]).toEqual([403, null]);
    expect((await response.json()).error.message).toContain(`--allow-origin ${origin}`);
  }
  expect(api.service.requests).toHaveLength(3);
});

test("a preflight needs no key, and a page can read a refusal", async () => {
  await using api = await startApi({ apiKeys: ["secret"], allowedOrigins: ["*"] });
  const headers = { origin: "https://app.test", "access-control-request-headers": "authorization" };
  const preflight = await fetch(api.url + CHAT, { method: "OPTIONS", headers });
  expect([preflight.status, preflight.headers.get("access-control-allow-headers")]).toEqual([204, "authorization"]);
  const refusal = await api.post(CHAT, HELLO, { headers });
  expect([refusal.status, refusal.headers.get("access-control-allow-origin")]).toEqual([401, headers.origin]);
});

test("a foreign page's preflight is refused with the flag that allows it", async () => {
  await using api = await startApi();
  const preflight = await fetch(api.url + CHAT, { method: "OPTIONS", headers: { origin: "https://other.test" } });
  expect([preflight.status, preflight.headers.get("access-control-allow-origin")]).toEqual([403, null]);
  expect((await preflight.json()).error.message).toContain("--allow-origin https://other.test");
});

test("a reply to a program keeps its length and type, and allows no origin", async () => {
  await using api = await startApi();
  const reply = await api.post(CHAT, HELLO);
  expect(Number(reply.headers.get("content-length"))).toBe((await reply.bytes()).length);
  expect(reply.headers.get("content-type")).toStartWith("application/json");
  expect(reply.headers.get("access-control-allow-origin")).toBeNull();
});

test("beyond loopback any Host passes, but only the server's own Origin", () => {
  const access = new Access({ ...SETTINGS, host: "0.0.0.0" });
  const check = (origin: string) => access.siteRefusal(new Headers({ host: "box.test:8000", origin }));
  expect(check("http://box.test:8000")).toBeUndefined();
  expect(check("http://other.test:8000")?.message).toContain("--allow-origin");
});

test.each([
  ["0.0.0.0", [], 1],
  ["0.0.0.0", ["secret"], 0],
  ["127.0.0.1", [], 0],
])("binding %s with the keys %j gives %i warnings", async (host, apiKeys, warnings) => {
  using warn = spyOn(log, "warn").mockImplementation(() => {});
  await (await startApi({ host, apiKeys })).stop();
  expect(warn).toHaveBeenCalledTimes(warnings);
});

test("the page's files need no key, run only their own scripts, and can be turned off", async () => {
  await using on = await startApi({ apiKeys: ["secret"] });
  await using off = await startApi({ page: false });
  const response = await fetch(`${on.url}/`);
  expect(await response.text()).toContain('src="./page.js"');
  expect(response.headers.get("content-security-policy")).toStartWith("default-src 'self'; img-src 'self' data:;");
  expect((await fetch(`${off.url}/`)).status).toBe(404);
});
