import { expect, test } from "bun:test";
import { freePort } from "./ports.ts";
import { until } from "./until.ts";

test("until gives the probe's first truthy value", async () => {
  const values = [undefined, 0, 7];
  expect(await until(() => values.shift())).toBe(7);
});

test("until gives up at its deadline, and says what it waited for", async () => {
  const replies: string[] = [];
  await expect(until(() => replies.length > 0, 30)).rejects.toThrow(/waited 30 ms in vain for .*replies\.length > 0/);
});

test("no port is given twice, although nothing listens on it yet", () => {
  // Among 200 random choices some would be equal.
  expect(new Set(Array.from({ length: 200 }, freePort)).size).toBe(200);
});
