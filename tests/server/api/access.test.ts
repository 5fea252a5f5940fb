import { expect, spyOn, test } from "bun:test";
import { hostname } from "node:os";
import Anthropic from "@anthropic-ai/sdk";
import { log } from "../../../src/common/support/log.ts";
import { Sites } from "../../../src/server/api/http/sites.ts";
import { aborted, HELLO, SETTINGS, say, startApi } from "./double.ts";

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

const CHROME = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";
const FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
const POWERSHELL = "Mozilla/5.0 (Windows NT; Windows NT 10.0; en-US) WindowsPowerShell/5.1.19041.1";

test("beyond loopback any Host passes, but only the server's own Origin", () => {
  const sites = new Sites({ ...SETTINGS, host: "0.0.0.0" });
  const check = (origin: string) => sites.refusal(new Headers({ host: "box.test:8000", origin }), true);
  expect(check("http://box.test:8000")).toBeUndefined();
  expect(check("http://other.test:8000")?.message).toContain("--allow-origin");
});

test("beyond loopback and without keys, a browser cannot come by a name that a stranger could own", () => {
  const sites = new Sites({ ...SETTINGS, host: "0.0.0.0" });
  const check = (host: string, keyless = true) => sites.refusal(new Headers({ host, "user-agent": CHROME }), keyless);
  expect(check("other.test:8000")?.message).toContain("--allow-host other.test");
  expect(check("other.test:8000", false)).toBeUndefined();
  for (const host of ["nas:8000", "nas.lan", "nas.local", "192.0.2.7:8000"]) expect(check(host)).toBeUndefined();
});

test.each([
  [{ "user-agent": "curl/8.5.0" }, 200],
  [{ "user-agent": POWERSHELL }, 200],
  [{ "user-agent": "node", "sec-fetch-mode": "cors", "accept-language": "*" }, 200],
  [{ "user-agent": CHROME, "sec-fetch-site": "none" }, 200],
  [{ "user-agent": CHROME, "sec-fetch-site": "cross-site", origin: "http://localhost:3000" }, 200],
  [{ "user-agent": CHROME, referer: "http://192.0.2.7:8080/" }, 200],
  [{ "user-agent": CHROME, "sec-fetch-site": "same-site" }, 403],
  [{ "user-agent": CHROME, referer: "http://192.0.2.7:9000/" }, 403],
  [{ "user-agent": CHROME, "sec-fetch-site": "none", "sec-purpose": "prefetch" }, 403],
  [{ "user-agent": FIREFOX }, 403],
])("GET /unload with %j gets %i", async (headers, status) => {
  await using api = await startApi();
  const host = "origin" in headers ? "localhost" : "192.0.2.7:8080";
  expect((await fetch(`${api.url}/unload`, { headers: { host, ...headers } })).status).toBe(status);
  expect(api.service.listing.state).toBe(status === 200 ? "unloaded" : "loaded");
});

test("the administrator's key is one that is marked, else the first", async () => {
  await using api = await startApi({ apiKeys: ["ann", "bob"] });
  const statuses = () => Promise.all(["ann", "bob", "cy"].map(async (key) => (await api.as(key, "/metrics")).status));
  expect(await statuses()).toEqual([200, 403, 401]);
  api.setKeys({ apiKeys: ["ann", "bob"], adminKeys: ["cy", "bob"] });
  expect(await statuses()).toEqual([403, 200, 200]);
});

test("a change of keys ends the streams that it no longer allows, and no others", async () => {
  await using api = await startApi({ apiKeys: ["ann", "bob"] });
  api.service.script = async function* (_, signal) {
    yield* say("a");
    await aborted(signal);
  };
  log.info("a line, with which the headers of the stream go out");
  const logs = await api.as("ann", "/logs/stream");
  await api.as("ann", CHAT, { body: { ...HELLO, stream: true } });
  const revoked = await api.as("bob", CHAT, { body: { ...HELLO, stream: true } });
  api.setKeys({ apiKeys: ["ann"], adminKeys: ["cy"] });
  expect(await revoked.text()).toContain("the server's API keys have changed");
  await logs.text();
  expect(api.service.signals.map(({ aborted }) => aborted)).toEqual([false, true]);
});

test("only an administrator's request can pass those of others", async () => {
  await using api = await startApi({ apiKeys: ["ann", "bob"] });
  for (const [key, priority] of [
    ["ann", -5],
    ["bob", -5],
    ["bob", 5],
  ] as const) {
    await api.as(key, CHAT, { body: { ...HELLO, priority } });
  }
  expect(api.service.requests.map(({ priority }) => priority)).toEqual([-5, 0, 5]);
});

test("/health tells what the server is waiting for only to someone with a key", async () => {
  await using api = await startApi({ apiKeys: ["ann"] });
  api.service.state = { status: "loading", detail: "loading private-model" };
  expect(await (await api.as("ann", "/health")).text()).toContain("private-model");
  const stranger = await api.as("nobody", "/health");
  expect([stranger.status, (await stranger.text()).includes("private-model")]).toEqual([503, false]);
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
