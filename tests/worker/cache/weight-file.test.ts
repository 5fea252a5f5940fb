import { expect, test } from "bun:test";
import { readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { contentKey } from "../../../src/common/support/hash.ts";
import { MiB } from "../../../src/common/support/units.ts";
import { WeightFile } from "../../../src/worker/cache/weight-file.ts";
import { scratchFolder } from "../../support/scratch.ts";

const RECORDS = scratchFolder();
const WEIGHTS = new Uint8Array(9 * MiB + 5).fill(7);

function fileOf(bytes: Uint8Array): string {
  const path = join(scratchFolder(), "model.gguf");
  writeFileSync(path, bytes);
  utimesSync(path, 1000, 1000);
  return path;
}

/** Changes one byte in place, and sets the file's time back. */
async function tamperWith(path: string) {
  const { ino } = statSync(path);
  // The kernel's clock for files moves in ticks.
  await Bun.sleep(20);
  writeFileSync(path, WEIGHTS.with(-30, 1));
  utimesSync(path, 1000, 1000);
  expect(statSync(path).ino).toBe(ino);
}

const digestOf = (path: string) => new WeightFile(path, RECORDS).digest();

test("a copy has the same digest, and one other byte anywhere gives another", async () => {
  const others = [0, 4 * MiB - 1, 4 * MiB, -1].map((index) => WEIGHTS.with(index, 8));
  const [original, copy, ...rest] = await Promise.all([WEIGHTS, WEIGHTS, ...others].map(fileOf).map(digestOf));
  expect(copy).toBe(original);
  expect(new Set([original, ...rest]).size).toBe(1 + others.length);
});

test("a file is read once, and again when it is overwritten, even with its time set back", async () => {
  const path = fileOf(WEIGHTS);
  expect(new WeightFile(path, RECORDS).unreadBytes).toBe(WEIGHTS.length);
  const before = await digestOf(path);
  expect(new WeightFile(path, RECORDS).unreadBytes).toBe(0);
  expect(await digestOf(path)).toBe(before);
  await tamperWith(path);
  expect(await digestOf(path)).not.toBe(before);
});

test("a file that changes between its load and its reading has no digest", async () => {
  const path = fileOf(WEIGHTS);
  const file = new WeightFile(path, RECORDS);
  await tamperWith(path);
  await expect(file.digest()).rejects.toThrow(`${path} has changed since it was loaded`);
});

test("a record that is damaged or of another format is passed over", async () => {
  const path = fileOf(WEIGHTS);
  const digest = await digestOf(path);
  const record = join(RECORDS, `${contentKey(path)}.json`);
  const newer = JSON.stringify({ ...JSON.parse(readFileSync(record, "utf8")), format: 2, digest: "other" });
  for (const text of ["", "null", newer]) {
    writeFileSync(record, text);
    expect(await digestOf(path)).toBe(digest);
  }
});
