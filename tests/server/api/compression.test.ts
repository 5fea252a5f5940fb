import { afterAll, expect, test } from "bun:test";
import { brotliCompressSync, deflateSync, gzipSync, zstdCompressSync } from "node:zlib";
import { MiB } from "../../../src/common/support/units.ts";
import { LIMITS } from "../../../src/server/api/limits.ts";
import { startApi } from "./double.ts";

const api = await startApi();
afterAll(api.stop);

const TEXT = JSON.stringify({ content: "déjà vu ".repeat(20_000) });

async function send(body: Buffer | string, coding: string) {
  const headers = { "content-encoding": coding };
  const response = await fetch(`${api.url}/tokenize`, { method: "POST", body, headers });
  return { status: response.status, body: await response.json() };
}

test.each([
  ["gzip", gzipSync],
  ["GZIP", gzipSync],
  ["identity, x-gzip", gzipSync],
  ["deflate", deflateSync],
  ["br", brotliCompressSync],
  ["zstd", zstdCompressSync],
  ["utf-8", Buffer.from],
])("a body in %s reads as the plain one does", async (coding, compress) => {
  const plain = await send(TEXT, "identity");
  expect(plain.status).toBe(200);
  expect(await send(compress(TEXT), coding)).toEqual(plain);
});

test("a body that is cut short, or not as its header says, names the encoding", async () => {
  for (const body of [gzipSync(TEXT).subarray(0, -9), TEXT]) {
    expect((await send(body, "gzip")).body.error.message).toContain("not the gzip data that its Content-Encoding says");
  }
  expect((await send(gzipSync(gzipSync(TEXT)), "gzip, gzip")).body.error.message).toContain("compressed twice");
});

test("the size limit holds for what a small body expands to", async () => {
  const frame = zstdCompressSync(Buffer.alloc(16 * MiB, " "));
  const frames = Array((1000 * LIMITS.bodyBytes) / (16 * MiB)).fill(frame);
  expect((await send(Buffer.concat(frames), "zstd")).status).toBe(413);
});
