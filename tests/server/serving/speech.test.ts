import { afterEach, beforeEach, expect, mock, spyOn, test } from "bun:test";
import { statSync } from "node:fs";
import { MODEL_FLAGS } from "../../../src/cli/flags/model-flags.ts";
import { flagsOf, parseFlags } from "../../../src/cli/flags/parse.ts";
import { offersOf } from "../../../src/cli/serve/offers.ts";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { log } from "../../../src/common/support/log.ts";
import * as memory from "../../../src/common/system/memory.ts";
import type { Offer } from "../../../src/server/serving/offer.ts";
import { ModelPool } from "../../../src/server/serving/pool.ts";
import type { Lease } from "../../../src/server/serving/service.ts";
import { realModel } from "../../support/real-models.ts";
import { tone } from "../../support/speech.ts";

const NEVER = new AbortController().signal;
const JOB = { file: tone(440), language: "en", translate: false, timesWords: false, mostMinutes: 1 };

beforeEach(() => {
  for (const level of ["info", "error"] as const) spyOn(log, level).mockImplementation(() => {});
});
afterEach(() => mock.restore());

/**
 * A real Whisper model and a double named `other` in one pool. The machine reports `spare` bytes more than Whisper's
 * weights, of which `other` takes one while it is loaded.
 */
async function poolWith(spare: number, loadingOther?: Promise<void>) {
  const { path } = await realModel("speech");
  const total = statSync(path).size + spare;
  let available = total;
  spyOn(memory, "hostMemory").mockImplementation(() => ({ available, total }));
  const metrics = new Metrics();
  const { offers } = await offersOf(parseFlags(["-m", path, "-t", "1"], flagsOf(MODEL_FLAGS)), metrics);
  const other: Offer = {
    ...{ name: "other", path: "other", aliases: [], pinned: false },
    prepare: async () => async () => {
      await loadingOther;
      available--;
      return {
        describe: () => ({ path: "other" }),
        health: () => ({ status: "ok" }),
        stop: async () => void available++,
      };
    },
  };
  const pool = new ModelPool([{ ...offers[0], name: "whisper", pinned: false }, other], metrics);
  return {
    acquire: (name: string) => pool.acquire(name, NEVER),
    use: async (name: string) => (await pool.acquire(name, NEVER)).release(),
    states: () => pool.list().map(({ state }) => state),
    [Symbol.asyncDispose]: () => pool.stop(),
  };
}

/** Ends the model's process, by cancelling a transcription that has begun. */
async function cancelOne({ model }: Lease): Promise<void> {
  const client = new AbortController();
  const answer = model.transcribe(JOB, client.signal);
  await new Promise(setImmediate);
  client.abort(new Error("the client left"));
  await expect(answer).rejects.toThrow("the client left");
}

test("a speech model that memory could never hold is refused with both sizes, and unloads nothing", async () => {
  await using pool = await poolWith(-1);
  await pool.use("other");
  await expect(pool.use("whisper")).rejects.toThrow(/cannot load whisper: .* needs [\d.]+ MiB and [\d.]+ MiB is free/);
  expect(pool.states()).toEqual(["unloaded", "loaded"]);
});

test("another model is unloaded to make room for a speech model, and again once its process has ended", async () => {
  await using pool = await poolWith(0);
  await pool.use("other");
  const lease = await pool.acquire("whisper");
  expect(pool.states()).toEqual(["loaded", "unloaded"]);

  await cancelOne(lease);
  lease.release();
  await pool.use("other");
  const { model } = await pool.acquire("whisper");
  expect((await model.transcribe(JOB, NEVER)).duration).toBe(1000);
  expect(pool.states()).toEqual(["loaded", "unloaded"]);
});

test("a speech model's new process waits for another model's load, and then counts what is left", async () => {
  const loaded = Promise.withResolvers<void>();
  await using pool = await poolWith(0, loaded.promise);
  const lease = await pool.acquire("whisper");
  await cancelOne(lease);
  void pool.use("other");
  await new Promise(setImmediate);
  const answer = lease.model.transcribe(JOB, NEVER);
  await new Promise(setImmediate);
  loaded.resolve();
  await expect(answer).rejects.toThrow(/the speech model failed: .* needs/);
});

test("cancelling a request while its process starts does not fail the request behind it", async () => {
  await using pool = await poolWith(0);
  const lease = await pool.acquire("whisper");
  await cancelOne(lease);
  const [, next] = await Promise.all([cancelOne(lease), lease.model.transcribe(JOB, NEVER)]);
  expect(next.duration).toBe(1000);
});
