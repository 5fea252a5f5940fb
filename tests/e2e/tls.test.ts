import { expect, test } from "bun:test";
import { join } from "node:path";
import { freePort, runEngine, scratchFolder, spawnEngine, until } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const model = await syntheticModel("dense");
const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(scratchFolder(), name));
const subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"];
await Bun.$`openssl req -x509 -newkey rsa:2048 -nodes -keyout ${key} -out ${cert} ${subject}`.quiet();

test("with a certificate and its key, the server speaks HTTPS", async () => {
  const port = freePort();
  const flags = ["--port", `${port}`, "--device", "cpu", "--ssl-cert-file", cert, "--ssl-key-file", key];
  await using _server = spawnEngine(["serve", "-m", model, ...flags]);
  const tls = { ca: Bun.file(cert) };
  await until(async () => (await fetch(`https://127.0.0.1:${port}/health`, { tls }).catch(() => undefined))?.ok);
  const body = JSON.stringify({ prompt: "a", max_tokens: 3, ignore_eos: true });
  const reply = await fetch(`https://127.0.0.1:${port}/v1/completions`, { method: "POST", body, tls });
  expect((await reply.json()).usage.completion_tokens).toBe(3);
});

test.each([
  [["--ssl-cert-file", cert], "needs both"],
  [["--ssl-cert-file", key, "--ssl-key-file", key], "the certificate"],
])("%p is refused", async (flags, cause) => {
  const { code, stderr } = await runEngine(["serve", "-m", model, "--port", "0", ...flags]);
  expect([code > 0, stderr]).toEqual([true, expect.stringContaining(cause)]);
});
