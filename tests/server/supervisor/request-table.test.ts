import { expect, test } from "bun:test";
import fc from "fast-check";
import { DEFAULT_SAMPLING, type Generation } from "../../../src/common/inference/generation.ts";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import type { ToWorker } from "../../../src/common/protocol/worker.ts";
import { ActiveRequest } from "../../../src/server/supervisor/active-request.ts";
import { RequestTable } from "../../../src/server/supervisor/request-table.ts";

/** A request that takes `prefill` steps before its first token. A poison ends the worker after `poisonAt` tokens. */
interface Script {
  arrival: number;
  prefill: number;
  length: number;
  poisonAt?: number;
}

/** A table over a test double of a worker, which gives the Nth token of a reply as N. */
function rig(parallel: number) {
  const metrics = new Metrics();
  const table = new RequestTable();
  const scripts: Script[] = [];
  const held = new Map<number, { steps: number; given: number; cachePrompt: boolean }>();
  const worker = {
    send(message: ToWorker) {
      if (message.type !== "submit") held.delete(message.id);
      else held.set(message.id, { steps: 0, given: message.generated.length, ...message.generation });
    },
  };
  table.attach(worker);

  function crash(culprits?: number[]): boolean {
    held.clear();
    const explained = table.detach({ cause: "a test", culprits });
    table.attach(worker);
    return explained;
  }
  function step(): void {
    // The newest go first, as they may with a priority, so the order of submission says nothing.
    const admitted = [...held].slice(-parallel);
    table.receive({ type: "running", ids: admitted.map(([id]) => id) });
    const running = admitted.filter(([id, state]) => state.steps++ >= scripts[id].prefill);
    if (running.some(([id, { given }]) => given === scripts[id].poisonAt)) return void crash();
    const outputs = running.map(([id, state]) => {
      const tokens = [{ token: state.given++ }];
      const finished = state.given === scripts[id].length;
      if (finished) held.delete(id);
      return { id, tokens, finished, cachedTokens: 0, draftedTokens: 0 };
    });
    const load = { running: 0, waiting: 0, usedCells: 0 };
    const nothing = { milliseconds: 1, admitted: [], preempted: 0, restoredTokens: 0, coldShape: false };
    table.receive({ type: "step", ...nothing, load, outputs });
  }
  function add(script: Script, token = scripts.length): Promise<number[] | "failed"> {
    const id = scripts.push(script) - 1;
    const prompt = { tokens: [token], images: [] };
    const generation: Generation = { prompt, sampling: DEFAULT_SAMPLING, maxTokens: script.length, cachePrompt: true };
    const request = new ActiveRequest(id, generation, { device: "CPU", reason: "" }, metrics, () => table.remove(id));
    table.add(request);
    return Array.fromAsync(request).then(
      (batches) => batches.flat().map((each) => each.token),
      () => "failed",
    );
  }
  return { table, held, add, step, crash };
}

const LONG: Script = { arrival: 0, prefill: 0, length: 100 };

test("whatever runs beside them, requests that end workers fail and all others get each token once", async () => {
  const script = fc.record({
    arrival: fc.nat(60),
    prefill: fc.nat(40),
    length: fc.integer({ min: 1, max: 60 }),
    poisonAt: fc.option(fc.constantFrom(0, 3, 30), { nil: undefined, freq: 2 }),
  });
  const property = fc.asyncProperty(fc.array(script, { maxLength: 10 }), fc.integer({ min: 1, max: 4 }), check);
  await fc.assert(property, { seed: 1, numRuns: 1000 });

  async function check(scripts: Script[], parallel: number) {
    const { table, add, step } = rig(parallel);
    const replies: ReturnType<typeof add>[] = [];
    for (let time = 0; time <= 60 || table.size > 0; time++) {
      for (const [index, each] of scripts.entries()) if (each.arrival === time) replies[index] = add(each);
      step();
      if (time > 10_000) throw new Error("the requests never end");
    }
    const expected = scripts.map(({ length, poisonAt = length }) =>
      poisonAt < length ? "failed" : Array.from({ length }, (_, token) => token),
    );
    expect(await Promise.all(replies)).toEqual(expected);
  }
});

test("a prompt that has ended workers explains the faults of its retries, which spares the device", () => {
  const { add, crash } = rig(4);
  add(LONG, 7);
  expect([crash(), crash()]).toEqual([false, true]);
  add(LONG, 7);
  expect([crash(), crash()]).toEqual([true, true]);
  add(LONG, 8);
  expect(crash()).toBeFalse();
});

test("a request that met a NaN is computed again without the cache", () => {
  const { add, crash, held } = rig(4);
  add(LONG);
  add(LONG);
  crash([1]);
  expect([...held.values()].map(({ cachePrompt }) => cachePrompt)).toEqual([true, false]);
});

test("a request that waits is not blamed for the faults of one that passed it", async () => {
  const { table, add, step } = rig(1);
  const replies = [add({ ...LONG, length: 2 }), add({ ...LONG, poisonAt: 0 })];
  step();
  step();
  expect(await replies[1]).toBe("failed");
  while (table.size > 0) step();
  expect(await replies[0]).toEqual([0, 1]);
});
