import { afterEach, beforeEach, describe, expect, jest, mock, spyOn, test } from "bun:test";
import fc from "fast-check";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { DoesNotFit, UserError } from "../../../src/common/support/errors.ts";
import { log } from "../../../src/common/support/log.ts";
import type { Offer } from "../../../src/server/serving/offer.ts";
import { ModelPool } from "../../../src/server/serving/pool.ts";
import type { LoadOptions, ServedModel } from "../../../src/server/serving/served-model.ts";
import type { Lease } from "../../../src/server/serving/service.ts";

const NEVER = new AbortController().signal;
const SWAP = { name: "swap", swap: true, exclusive: true, persistent: false };
const settle = () => new Promise(setImmediate);

interface Double extends Partial<Offer> {
  size?: number;
  /** Awaited in the middle of each load. */
  loading?(signal: AbortSignal, inTurn: LoadOptions["inTurn"]): Promise<unknown>;
}

/** A pool over test doubles of models, in a memory that holds `room` of size 1. */
function poolOf(room: number, doubles: Record<string, Double>, maxLoaded?: number) {
  const events: string[] = [];
  const turns: Record<string, LoadOptions["inTurn"]> = {};
  let free = room;
  const offers = Object.entries(doubles).map(([name, { size = 1, loading, ...rest }]): Offer => {
    async function load({ signal, inTurn }: LoadOptions): Promise<ServedModel> {
      turns[name] = inTurn;
      if (size > free) throw new DoesNotFit(`${name} needs ${size} and ${free} is free`, size > room);
      await loading?.(signal, inTurn);
      free -= size;
      events.push(`+${name}`);
      const stop = async () => {
        await settle();
        free += size;
        events.push(`-${name}`);
      };
      return { describe: () => ({ path: name }), health: () => ({ status: "ok" }), stop };
    }
    return { name, path: name, aliases: [], pinned: false, prepare: async () => load, ...rest };
  });
  const pool = new ModelPool(offers, new Metrics(), maxLoaded);
  const acquire = (name?: string, signal = NEVER, keepSeconds?: number) => pool.acquire(name, signal, keepSeconds);
  async function use(...names: string[]) {
    for (const name of names) (await acquire(name)).release();
  }
  /** Asks for a model, and gives the way to leave. */
  async function ask(name: string): Promise<() => void> {
    const client = new AbortController();
    await isPending(acquire(name, client.signal).catch(() => {}));
    return () => client.abort();
  }
  /** Loads a second worker of a loaded model, which takes until `loading` settles. */
  const second = (name: string, loading?: Promise<unknown>, signal = NEVER) =>
    turns[name](async () => {
      await loading;
      events.push(`+${name}2`);
    }, signal);
  return { pool, events, acquire, use, ask, second };
}

/** A load that goes on until it is aborted. */
const hang = (signal: AbortSignal) => new Promise((_, reject) => signal.addEventListener("abort", reject));

async function isPending(promise: Promise<unknown>): Promise<boolean> {
  for (let turn = 0; turn < 5; turn++) await settle();
  return Bun.peek.status(promise) === "pending";
}

beforeEach(() => {
  for (const level of ["info", "error"] as const) spyOn(log, level).mockImplementation(() => {});
});
afterEach(() => {
  mock.restore();
  jest.useRealTimers();
});

describe("names", () => {
  test("one model answers to any name", async () => {
    const { acquire } = poolOf(1, { a: {} });
    expect([(await acquire("gpt-4o")).name, (await acquire()).name]).toEqual(["a", "a"]);
  });

  test("among many, an alias finds its model and a wrong name gets a suggestion", async () => {
    const { acquire } = poolOf(1, { coder: { aliases: ["gpt-4o"] }, embedder: {} });
    expect((await acquire("gpt-4o")).name).toBe("coder");
    await expect(acquire("codre")).rejects.toMatchObject({
      failure: "not_found",
      message: expect.stringContaining("did you mean coder?"),
    });
    await expect(acquire()).rejects.toMatchObject({ failure: "invalid", field: "model" });
  });
});

describe("making room", () => {
  test("a model loads once, when it is first asked for", async () => {
    const { pool, events, acquire } = poolOf(2, { a: {}, b: {} });
    await pool.start();
    expect(events).toEqual([]);
    await Promise.all([acquire("a"), acquire("a")]);
    expect(events).toEqual(["+a"]);
    expect(pool.list().map(({ state }) => state)).toEqual(["loaded", "unloaded"]);
  });

  test.each([
    ["memory", 2, undefined],
    ["--max-loaded", 9, 2],
  ])("the least recently used model leaves when %s requires", async (_, room, maxLoaded) => {
    const { events, use } = poolOf(room, { a: {}, b: {}, c: {} }, maxLoaded);
    await use("a", "b", "a", "c");
    expect(events).toEqual(["+a", "+b", "-b", "+c"]);
  });

  test("as many leave as it takes", async () => {
    const { events, use } = poolOf(3, { a: {}, b: {}, c: {}, big: { size: 2 } });
    await use("a", "b", "c", "big");
    expect(events.slice(3)).toEqual(["-a", "-b", "+big"]);
  });

  test("an idle model leaves before an older one that is busy", async () => {
    const { events, acquire, use } = poolOf(2, { a: {}, b: {}, c: {} });
    await acquire("a");
    await use("b", "c");
    expect(events).toEqual(["+a", "+b", "-b", "+c"]);
  });

  test("a busy model finishes its requests, and its new ones wait their turn", async () => {
    const { events, acquire } = poolOf(1, { a: {}, b: {} });
    const first = await acquire("a");
    const other = acquire("b");
    expect(await isPending(other)).toBe(true);
    const later = acquire("a");
    expect(await isPending(later)).toBe(true);
    expect(events).toEqual(["+a"]);

    first.release();
    (await other).release();
    await later;
    expect(events).toEqual(["+a", "-a", "+b", "-b", "+a"]);
  });

  test("when the newcomer's client gives up, the busy model carries on", async () => {
    const { events, acquire } = poolOf(1, { a: {}, b: {} });
    await acquire("a");
    const client = new AbortController();
    const other = acquire("b", client.signal).catch(() => "gave up");
    await isPending(other);
    const later = acquire("a");
    client.abort();
    expect([await other, (await later).name]).toEqual(["gave up", "a"]);
    expect(events).toEqual(["+a"]);
  });

  test("releasing twice does not free another request's model", async () => {
    const { acquire } = poolOf(1, { a: {}, b: {} });
    const [first] = [await acquire("a"), await acquire("a")];
    first.release();
    first.release();
    expect(await isPending(acquire("b"))).toBe(true);
  });

  test("a pinned model loads at the start and stays", async () => {
    const { pool, events, acquire } = poolOf(1, { a: { pinned: true }, b: {} });
    await pool.start();
    await expect(acquire("b")).rejects.toThrow("cannot load b: b needs 1 and 0 is free");
    expect(events).toEqual(["+a"]);
  });

  const interruptible = (signal: AbortSignal) => Promise.race([settle().then(settle), hang(signal)]);
  test.each<[string, Record<string, Double>]>([
    ["memory", { a: { loading: settle }, b: {}, c: { size: 2 } }],
    [
      "groups",
      { a: { loading: interruptible, group: SWAP }, b: { group: SWAP }, c: { size: 2, loading: interruptible } },
    ],
  ])(
    "whatever the schedule under %s, every request is served and none has its model taken away",
    async (_, doubles) => {
      const step = fc.tuple(
        fc.constantFrom("acquire", "acquire", "release", "unload", "abort", "wait"),
        fc.constantFrom("a", "b", "c"),
      );
      const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
        const { pool, events, acquire } = poolOf(2, doubles);
        const held: Lease[] = [];
        const clients: AbortController[] = [];
        const open: Promise<unknown>[] = [];
        const check = () => {
          for (const { name } of held) expect(events.findLast((event) => event.endsWith(name))).toBe(`+${name}`);
        };
        for (const [action, name] of steps) {
          const client = new AbortController();
          if (action === "acquire") {
            clients.push(client);
            const served = acquire(name, client.signal).then((lease) => held.push(lease));
            open.push(served.catch(() => expect(client.signal.aborted).toBe(true)));
          }
          if (action === "release") held.shift()?.release();
          if (action === "unload") open.push(pool.unload(name));
          if (action === "abort") clients.pop()?.abort();
          await (action === "wait" ? settle() : undefined);
          check();
        }
        const all = Promise.all(open);
        for (let turn = 0; turn < 100 && (await isPending(all)); turn++, check()) held.shift()?.release();
        expect(Bun.peek.status(all)).toBe("fulfilled");
      });
      await fc.assert(property, { seed: 1, numRuns: 300 });
    },
  );
});

describe("a load that nobody waits for", () => {
  test.each([true, false])("gives way to another, which came before its client left: %p", async (cameBefore) => {
    const { pool, acquire, ask } = poolOf(2, { stuck: { loading: hang }, b: {} });
    const leave = await ask("stuck");
    if (!cameBefore) leave();
    const other = acquire("b");
    expect(await isPending(other)).toBe(cameBefore);
    leave();
    expect(await isPending(other)).toBe(false);
    expect(pool.list().map(({ state }) => state)).toEqual(["unloaded", "loaded"]);
  });

  test("goes on while it is in nobody's way, for a client that tries again", async () => {
    const gate = Promise.withResolvers<void>();
    const loading = mock((signal: AbortSignal) => Promise.race([gate.promise, hang(signal)]));
    const { acquire, use, ask } = poolOf(2, { slow: { loading }, b: {} });
    await use("b");
    (await ask("slow"))();
    await use("b");
    const again = acquire("slow");
    gate.resolve();
    expect([(await again).name, loading.mock.calls.length]).toEqual(["slow", 1]);
  });

  test("loses its place, even if its client is back at once", async () => {
    const { acquire, ask } = poolOf(2, { stuck: { loading: hang }, b: {} });
    const leave = await ask("stuck");
    const other = acquire("b");
    await isPending(other);
    leave();
    await ask("stuck");
    expect(await isPending(other)).toBe(false);
  });

  test("gives way to a model in the queue that is wanted again", async () => {
    const { acquire, ask } = poolOf(2, { stuck: { loading: hang }, b: {} });
    const leave = await ask("stuck");
    (await ask("b"))();
    leave();
    expect(await isPending(acquire("b"))).toBe(false);
  });

  test("is given up by an unload, which waits for no download either", async () => {
    const { pool, ask } = poolOf(2, { stuck: { loading: hang }, far: { prepare: () => new Promise(() => {}) } });
    for (const name of ["stuck", "far"]) {
      (await ask(name))();
      expect(await isPending(pool.unload(name))).toBe(false);
    }
    expect(pool.list()[0].state).toBe("unloaded");
  });

  test("is given up when the config drops its model", async () => {
    const loading = mock(hang);
    const { pool, ask } = poolOf(1, { stuck: { loading } });
    (await ask("stuck"))();
    pool.update([]);
    expect(loading.mock.calls[0][0].aborted).toBe(true);
  });

  test("no longer keeps a busy rival from new requests, nor others from loading", async () => {
    const { events, acquire, ask } = poolOf(3, { a: { group: SWAP }, b: { group: SWAP }, c: {} });
    await acquire("a");
    const leave = await ask("b");
    const later = Promise.all([acquire("a"), acquire("c")]);
    expect(await isPending(later)).toBe(true);
    leave();
    expect([await isPending(later), events]).toEqual([false, ["+a", "+c"]]);
  });

  test("a command that states no memory starts beside other loads, and still counts for --max-loaded", async () => {
    const { events, acquire, ask } = poolOf(9, { stuck: { loading: hang, unsized: true }, b: {}, c: {} }, 2);
    jest.useFakeTimers();
    const leave = await ask("stuck");
    const second = acquire("b");
    jest.advanceTimersByTime(5000);
    expect(await isPending(second)).toBe(false);
    const third = acquire("c");
    expect(await isPending(third)).toBe(true);
    leave();
    expect([await isPending(third), events]).toEqual([false, ["+b", "+c"]]);
  });
});

describe("a later load of a loaded model", () => {
  test("waits for another model's load, and holds up the next", async () => {
    const [b, a2] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    const { events, use, ask, second } = poolOf(9, { a: {}, b: { loading: () => b.promise }, c: {} });
    await use("a");
    await ask("b");
    const worker = second("a", a2.promise);
    const other = second("a");
    const last = use("c");
    expect([await isPending(other), events]).toEqual([true, ["+a"]]);
    b.resolve();
    expect([await isPending(last), events]).toEqual([true, ["+a", "+b"]]);
    a2.resolve();
    await Promise.all([worker, last]);
    expect(events).toEqual(["+a", "+b", "+a2", "+a2", "+c"]);
  });

  test.each<[string, number, Double, number?]>([
    ["memory", 1, {}, undefined],
    ["--max-loaded", 9, {}, 1],
    ["a group", 9, { group: SWAP }, undefined],
  ])("goes ahead of a model that waits for its own to drain, because of %s", async (_, room, terms, maxLoaded) => {
    const { events, acquire, second } = poolOf(room, { a: terms, b: terms }, maxLoaded);
    const request = await acquire("a");
    const newcomer = acquire("b");
    expect(await isPending(newcomer)).toBe(true);
    expect(await isPending(second("a"))).toBe(false);
    request.release();
    await newcomer;
    expect(events).toEqual(["+a", "+a2", "-a", "+b"]);
  });

  test("that is asked for during its model's own load comes next, even if that load's client has left", async () => {
    const loaded = Promise.withResolvers<void>();
    const loading: Double["loading"] = (signal, inTurn) => {
      void inTurn(async () => events.push("+a2"), NEVER);
      return Promise.race([loaded.promise, hang(signal)]);
    };
    const { events, use, ask } = poolOf(9, { a: { loading }, b: {} });
    (await ask("a"))();
    await ask("a");
    const other = use("b");
    expect([await isPending(other), events]).toEqual([true, []]);
    loaded.resolve();
    await other;
    expect(events).toEqual(["+a", "+a2", "+b"]);
  });

  test("can be called off by its model's own load, when that fails", async () => {
    const later = mock(async () => {});
    const loading: Double["loading"] = async (_, inTurn) => {
      const stopped = new AbortController();
      const asked = inTurn(later, stopped.signal);
      stopped.abort();
      await asked.catch(() => {});
      throw new UserError("its template is broken");
    };
    const { acquire, use } = poolOf(9, { a: { loading }, b: {} });
    await expect(acquire("a")).rejects.toThrow("its template is broken");
    await use("b");
    expect(later).not.toHaveBeenCalled();
  });

  test("keeps its turn after it is cancelled, until it has ended or failed", async () => {
    const [ending, client] = [Promise.withResolvers<void>(), new AbortController()];
    const { use, second } = poolOf(9, { a: {}, b: {} });
    await use("a");
    const worker = second("a", ending.promise, client.signal).catch(String);
    await isPending(worker);
    client.abort();
    const other = use("b");
    expect(await isPending(other)).toBe(true);
    ending.reject(new Error("it was stopped"));
    expect([await worker, await isPending(other)]).toEqual(["Error: it was stopped", false]);
  });

  test("stops a load that nobody waits for", async () => {
    const { use, ask, second } = poolOf(9, { a: {}, stuck: { loading: hang } });
    await use("a");
    (await ask("stuck"))();
    expect(await isPending(second("a"))).toBe(false);
  });

  test("passes a command that states no memory and is slow to start", async () => {
    const { use, ask, second } = poolOf(9, { a: {}, stuck: { loading: hang, unsized: true } });
    await use("a");
    jest.useFakeTimers();
    await ask("stuck");
    const worker = second("a");
    expect(await isPending(worker)).toBe(true);
    jest.advanceTimersByTime(5000);
    expect(await isPending(worker)).toBe(false);
  });
});

describe("failures", () => {
  test("a model that fails to load fails only its own requests, and is tried again", async () => {
    const loading = mock(async () => {}).mockRejectedValueOnce(new UserError("it is cut short"));
    const { acquire } = poolOf(2, { bad: { loading }, good: {} });
    const [bad, good] = await Promise.allSettled([acquire("bad"), acquire("good")]);
    expect(bad).toMatchObject({ reason: { failure: "unavailable", message: "cannot load bad: it is cut short" } });
    expect(good.status).toBe("fulfilled");
    expect((await acquire("bad")).name).toBe("bad");
  });

  test("a model that could never fit evicts none", async () => {
    const { events, acquire, use } = poolOf(1, { a: {}, huge: { size: 2 } });
    await use("a");
    await expect(acquire("huge")).rejects.toThrow("huge needs 2");
    expect(events).toEqual(["+a"]);
  });

  test("a download neither evicts a model nor holds one up", async () => {
    const { events, acquire, use } = poolOf(1, { a: {}, b: {}, far: { prepare: () => new Promise(() => {}) } }, 1);
    await use("a");
    expect(await isPending(acquire("far"))).toBe(true);
    expect(events).toEqual(["+a"]);
    await use("b");
    expect(events).toEqual(["+a", "-a", "+b"]);
  });
});

describe("unloading", () => {
  test("it waits for requests in flight, and a new request loads the model again", async () => {
    const { pool, events, acquire } = poolOf(1, { a: {}, b: {} });
    const lease = await acquire("a");
    const unloaded = pool.unload("a");
    expect(await isPending(unloaded)).toBe(true);
    const later = acquire("a");
    lease.release();
    await later;
    expect(events).toEqual(["+a", "-a", "+a"]);
  });

  test("a model that is slow to leave holds up no load for which an idle one can go", async () => {
    const { pool, events, acquire, use } = poolOf(2, { a: {}, b: {}, c: {} });
    await acquire("a");
    await use("b");
    void pool.unload("a");
    expect([await isPending(acquire("c")), events]).toEqual([false, ["+a", "+b", "-b", "+c"]]);
  });

  test("a request's idle time holds from when it gets the model, and goes when the model does", async () => {
    const { pool, acquire, use } = poolOf(1, { a: {} });
    const staysFor = () => Math.round(((pool.list()[0].unloadsAt ?? Infinity) - Date.now()) / 100_000) * 100;
    await acquire("a", AbortSignal.abort(), 100).catch(() => {});
    await use("a");
    expect(staysFor()).toBe(Infinity);

    void pool.unload("a");
    (await acquire("a", NEVER, 200)).release();
    await use("a");
    expect(staysFor()).toBe(200);

    await pool.unload("a");
    await use("a");
    expect(staysFor()).toBe(Infinity);
  });

  test("the idle time-out counts from the end of the last request", async () => {
    const { pool, acquire } = poolOf(1, { a: { idleSeconds: 60 } });
    jest.useFakeTimers();
    const lease = await acquire("a");
    jest.advanceTimersByTime(100_000);
    lease.release();
    jest.advanceTimersByTime(59_000);
    await isPending(Promise.resolve());
    expect(pool.list()[0].state).toBe("loaded");
    jest.advanceTimersByTime(1000);
    await isPending(Promise.resolve());
    expect(pool.list()[0].state).toBe("unloaded");
  });
});

describe("health and stopping", () => {
  test("it is loading at start-up only, not while a model wakes", async () => {
    let gate = Promise.withResolvers<void>();
    const { pool, acquire } = poolOf(1, { a: { pinned: true, loading: () => gate.promise } });
    const started = pool.start();
    await settle();
    expect(pool.health()).toEqual({ status: "loading", detail: "loading a" });
    gate.resolve();
    await started;
    await pool.unload("a");
    gate = Promise.withResolvers();
    expect(await isPending(acquire("a"))).toBe(true);
    expect(pool.health()).toEqual({ status: "ok" });
  });

  test("stopping aborts a load, refuses those who wait and stops busy models", async () => {
    let aborted = false;
    const loading = (signal: AbortSignal) =>
      new Promise(() => signal.addEventListener("abort", () => (aborted = true)));
    const { pool, events, acquire } = poolOf(2, { a: {}, b: { loading } });
    await acquire("a");
    const waiting = acquire("b").catch((error) => error.message);
    await settle();
    await pool.stop();
    expect([await waiting, aborted, pool.health().status]).toEqual(["the server is stopping", true, "stopping"]);
    expect(events).toEqual(["+a", "-a"]);
  });
});
