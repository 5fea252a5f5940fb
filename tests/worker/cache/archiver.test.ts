import { afterEach, expect, jest, test } from "bun:test";
import { Archiver } from "../../../src/worker/cache/archiver.ts";

afterEach(() => jest.restoreAllMocks());

const BLOCK_MS = 10;

/** An archiver between test doubles: a scheduler with blocks to save, and a device that takes 10 ms for each. */
function open(saving: "due" | "awaited" | undefined, { running = 1, blocks = 1000, ...disk } = {}) {
  let [clock, saved] = [0, 0];
  jest.spyOn(performance, "now").mockImplementation(() => clock);
  const scheduler = {
    saving,
    load: { running, waiting: 1, usedCells: 0 },
    saveNext: () => (saved < blocks ? [] : undefined),
  };
  const executor = {
    apply() {
      clock += BLOCK_MS;
      saved++;
    },
  };
  const store = {
    congested: false,
    opening: false,
    outlivesProcess: true,
    settled: async () => {},
    catchUp: () => false,
    erase: async () => {},
    ...disk,
  };
  const archiver = new Archiver(scheduler, executor, store, { movesWholeSlots: false });
  return {
    /** The blocks saved after each of so many steps of 20 ms. */
    steps: (length: number) =>
      Array.from({ length }, () => {
        const before = saved;
        archiver.afterStep({ milliseconds: 20 });
        return saved - before;
      }),
    saveForDisk: (milliseconds: number) => archiver.saveForDisk(milliseconds).then(() => saved),
    flush: (milliseconds: number) => archiver.flush(milliseconds).then(() => saved),
  };
}

test("steps lose nothing while no slot is wanted", () => {
  expect(open(undefined).steps(3)).toEqual([0, 0, 0]);
});

test("a slot that will be wanted gets a twentieth of the time, and one that is awaited half", () => {
  expect(open("due").steps(11)).toEqual([1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
  expect(open("awaited").steps(3)).toEqual([1, 1, 1]);
});

test("with nothing running, saving pauses only to let requests in", () => {
  expect(open("awaited", { running: 0, blocks: 7 }).steps(3)).toEqual([5, 2, 0]);
});

test("saving waits for a disk that is behind, but no request waits for one that has yet to open", () => {
  expect(open("awaited", { congested: true }).steps(1)).toEqual([0]);
  expect(open("awaited", { congested: true, opening: true }).steps(1)).toEqual([1]);
});

test("a stop saves until its time is up, and nothing where no disk would keep it", async () => {
  expect(await open(undefined).flush(35)).toBe(4);
  expect(await open(undefined, { blocks: 2 }).flush(35)).toBe(2);
  expect(await open(undefined, { outlivesProcess: false }).flush(35)).toBe(0);
});

test("saving before an erasure ends in its time, though the disk has yet to open or is stuck", async () => {
  const never = { settled: () => new Promise(() => {}) };
  expect(await open(undefined, { ...never, opening: true, blocks: 3 }).saveForDisk(60_000)).toBe(3);
  expect(await open(undefined, { ...never, opening: true, congested: true }).saveForDisk(35)).toBe(1);
  expect(await open(undefined, never).saveForDisk(35)).toBe(1);
});

test("a stop also gives the disk what it has refused", async () => {
  let refused = 3;
  await open(undefined, { blocks: 1, catchUp: () => refused > 0 && refused-- > 0 }).flush(1000);
  expect(refused).toBe(0);
});
