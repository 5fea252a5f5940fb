import { describe, expect, test } from "bun:test";
import { Scheduler } from "../../../src/worker/scheduler/scheduler.ts";
import { ArchiveDouble } from "./archive.ts";
import { expectedTokens, LIMITS, Rig, range, request } from "./double.ts";

const lengthsOf = (rig: Rig) => rig.plans.map(({ chunks }) => chunks.map(({ tokens }) => tokens.length));

describe("batching", () => {
  test("a prompt is cut to the batch size, and its last chunk samples", () => {
    expect(lengthsOf(new Rig().add(request(0, range(150), 2)).drain())).toEqual([[64], [64], [22], [1]]);
  });

  test("a decoding request gets a token in every step while a long prompt arrives in smaller chunks", () => {
    const rig = new Rig().add(request(0, [1, 2], 5));
    rig.step();
    rig.add(request(1, range(100, 10), 1)).drain();
    expect(lengthsOf(rig).slice(1)).toEqual([
      [1, 31],
      [1, 31],
      [1, 31],
      [1, 7],
    ]);
  });

  test("a short prompt does not wait for a long one", () => {
    expect(new Rig().add(request(0, range(500), 1), request(1, [7, 7], 1)).drain().finished).toEqual([1, 0]);
  });

  test("beside a stream, a long prompt has all of each batch but the stream's token", () => {
    const rig = new Rig({ cells: 8192, batchSize: 512, busyBatchSize: 512 }).add(request(0, [1, 2], 400));
    rig.step();
    rig.add(request(1, range(6000, 10), 1)).drain();
    expect(lengthsOf(rig).slice(1, 13)).toEqual([...Array(11).fill([1, 511]), [1, 379]]);
  });

  test("a step has several micro-batches only while no request is decoding", () => {
    const rig = new Rig({ cells: 1024, microBatches: 3 }).add(request(0, range(200), 3));
    rig.step();
    rig.step();
    rig.add(request(1, range(300, 10), 1)).drain();
    expect(lengthsOf(rig)).toEqual([[192], [8], [1, 31], [1, 31], [192], [46]]);
  });

  test.each([
    [1, { 2048: 0, 1024: 34_816, 512: 66_560 }],
    [2, { 4096: 0, 1024: 36_864, 512: 66_560 }],
  ])("steps of %i micro-batches get shorter deep in a long prompt, down to a busy batch", (microBatches, depths) => {
    const scheduler = new Scheduler({ ...LIMITS, cells: 2 ** 18, batchSize: 2048, busyBatchSize: 512, microBatches });
    scheduler.add(request(0, range(2 ** 18 - 1), 1));
    const firstDepths = new Map();
    for (let plan = scheduler.plan(); !plan.chunks[0].samples; plan = scheduler.plan()) {
      const [{ tokens, position }] = plan.chunks;
      firstDepths.set(tokens.length, firstDepths.get(tokens.length) ?? position);
      scheduler.commit(plan, { picks: [{ tokens: [], ended: false }] });
    }
    expect(Object.fromEntries(firstDepths)).toEqual(depths);
  });

  test("a minimum chunk shortens the chunk before a short tail", () => {
    const rig = new Rig({ batchSize: 512, minChunk: 64 }).add(request(0, range(1030), 1)).drain();
    expect(lengthsOf(rig)).toEqual([[512], [454], [64]]);
  });

  test("requests take turns where a batch holds one sequence", () => {
    const rig = new Rig({ sequencesPerBatch: 1 }).add(request(0, [1], 3), request(1, [2], 3)).drain();
    expect(rig.plans.map(({ chunks }) => chunks[0].id)).toEqual([0, 1, 0, 1, 0, 1]);
  });

  test("a step does not read the prompts of the requests that wait", () => {
    let reads = 0;
    const rig = new Rig({ cells: 300 }).add(request(0, range(200), 50));
    for (const id of range(1000, 1)) {
      const counted = { ...request(id, range(200, id), 1) };
      Object.defineProperty(counted, "reuse", { get: () => ++reads > 0 });
      rig.add(counted);
    }
    rig.step();
    const atFirst = reads;
    for (const _ of range(40)) rig.step();
    expect(reads).toBe(atFirst);
  });
});

describe.each([
  ["attention", {}],
  ["recurrent", { checkpoints: 8 }],
])("reuse of %s state", (_, limits) => {
  test("the next turn computes only what is new", () => {
    const first = request(0, range(100), 20);
    const rig = new Rig(limits).add(first).drain();
    rig.add(request(1, [...first.tokens, ...expectedTokens(first), 5, 6], 1)).drain();
    expect(rig.cached.get(1)).toBe(119);
  });

  test("simultaneous requests compute their common prefix once", () => {
    const rig = new Rig(limits).add(...range(4).map((id) => request(id, [...range(400), 1000 + id, 3], 5))).drain();
    expect(rig.computedTokens).toBe(400 + 4 * 6);
    expect(rig.scheduler.load.usedCells).toBe(400 + 4 * 6);
  });

  test("an edited turn is recomputed from the end of the turn before", () => {
    const turnEnds = [50, 120, 200];
    const rig = new Rig(limits).add(request(0, range(204), 10, { turnEnds })).drain();
    rig.add(request(1, [...range(120), ...range(60, 900)], 1)).drain();
    expect(rig.cached.get(1)).toBe(120);
  });

  test("a request that forbids reuse computes its whole prompt", () => {
    const rig = new Rig(limits).add(request(0, range(100), 1), request(1, range(100), 1, { reuse: false })).drain();
    expect(rig.computedTokens).toBe(200);
  });

  test("requests that outgrow the pool together all finish, the newest giving way", () => {
    const requests = range(3).map((id) => request(id, range(40, 100 * id), 120));
    const rig = new Rig({ ...limits, cells: 256 }).add(...requests).drain();
    expect(rig.finished).toEqual([0, 1, 2]);
    expect(rig.plans.some(({ preempted }) => preempted > 0)).toBe(true);
    expect(requests.map(({ id }) => rig.generated.get(id))).toEqual(requests.map(expectedTokens));
  });
});

describe("a pool for each slot", () => {
  const limits = { shares: false, cells: Infinity, slots: 4, leastCopy: 100 };
  const agents = (shared: number) => range(4).map((id) => request(id, [...range(shared), 1000 + id, 3], 5));

  test("a common prefix is computed once, if it is worth a copy", () => {
    expect(new Rig(limits).add(...agents(400)).drain().computedTokens).toBe(400 + 4 * 6);
    expect(new Rig(limits).add(...agents(90)).drain().computedTokens).toBe(4 * (90 + 6));
  });

  test("a new conversation copies its start from another, which keeps the rest", () => {
    const first = [...range(200), ...range(600, 2000)];
    const rig = new Rig(limits).add(request(0, first, 1)).drain();
    rig.add(request(1, [...range(200), ...range(50, 3000)], 1)).drain();
    rig.add(request(2, [...first, 7], 1)).drain();
    expect([rig.cached.get(1), rig.cached.get(2)]).toEqual([200, 800]);
  });

  test("a turn that leaves out a long reply takes no other conversation's slot", () => {
    const prompts = range(4).map((id) => range(200, 1000 * id));
    const rig = new Rig(limits).add(...prompts.map((tokens, id) => request(id, tokens, 100))).drain();
    for (const id of [3, 2, 1, 0]) rig.add(request(4 + id, [...prompts[id], 9999, 7], 1)).drain();
    expect(range(4, 4).map((id) => rig.cached.get(id))).toEqual([200, 200, 200, 200]);
  });
});

describe("the cache", () => {
  test("the last token of a repeated prompt is computed again", () => {
    expect(
      new Rig()
        .add(request(0, range(80), 1))
        .drain()
        .add(request(1, range(80), 1))
        .drain()
        .cached.get(1),
    ).toBe(79);
  });

  test("recurrent state gains a checkpoint where two prompts have diverged", () => {
    const rig = new Rig({ checkpoints: 8 });
    for (const id of range(3)) rig.add(request(id, [...range(300), ...range(100, 1000 * (id + 1))], 1)).drain();
    expect([...rig.cached.values()]).toEqual([0, 0, 300]);
  });

  test.each([2, 17, 30])("recurrent state keeps a checkpoint near the end of turns that add %i tokens", (added) => {
    const rig = new Rig({ checkpoints: 8 });
    let last = request(0, range(40), 20);
    for (const id of range(10, 1)) {
      rig.add(last).drain();
      last = request(id, [...last.tokens, ...expectedTokens(last), ...range(added, 100 * id)], 20);
    }
    rig.add(last).drain();
    rig.add(request(11, [...last.tokens, 9999], 1)).drain();
    expect(last.tokens.length - rig.cached.get(11)).toBeLessThanOrEqual(16);
  });

  test("an image is reused whole or not at all", () => {
    const spans = [{ start: 40, cells: 10, positions: 2 }];
    const withImage = (id: number, key: number) =>
      request(id, [...range(40), ...Array(9).fill(-1), key, 3, 4], 1, { spans });
    const rig = new Rig();
    for (const [id, key] of [-5, -6, -5].entries()) rig.add(withImage(id, key)).drain();
    expect([...rig.cached.values()]).toEqual([0, 40, 51]);
  });

  test("the least recently used prompt gives up its end first", () => {
    const rig = new Rig({ cells: 1400 });
    for (const id of range(3)) rig.add(request(id, range(500, 1000 * id), 1)).drain();
    const { prompts } = rig.scheduler.cachedPrompts();
    expect(prompts.map(({ content, length }) => [content.tokens[0], length])).toEqual([
      [2000, 500],
      [1000, 500],
      [0, 372],
    ]);
  });

  test("blocks are restored up to a damaged one, and the rest is computed", () => {
    const archive = new ArchiveDouble();
    const long = request(0, range(800), 3);
    new Rig({}, { archive }).add(long).drain().saveAll();
    archive.damage(archive.written[3]);
    const rig = new Rig({}, { archive }).add(long).drain();
    expect(rig.cached.get(0)).toBe(384);
    expect(rig.generated.get(0)).toEqual(expectedTokens(long));
  });
});

test("a chunk passes as many checkpoints as a step can take, and ends at the next", () => {
  const landmarks = { shared: 0, beginnings: [20, 40, 60, 80] };
  const rig = new Rig({ batchSize: 512, checkpoints: 8, checkpointsPerStep: 2 });
  rig.add({ ...request(0, range(150), 1), landmarks }).drain();
  expect(rig.plans.flatMap(({ chunks }) => chunks)).toMatchObject([
    { position: 0, checkpoints: [20, 40] },
    { position: 60, checkpoints: [80, 134], samples: true },
  ]);
});
