import { afterEach, expect, jest, test } from "bun:test";
import { GenerationLoop, type GenerationParts } from "../../../src/worker/loop/generation-loop.ts";
import { type IdleParts, IdleWork } from "../../../src/worker/loop/idle.ts";
import { Outbox } from "../../../src/worker/loop/outbox.ts";
import { Scheduler } from "../../../src/worker/scheduler/scheduler.ts";
import type { StepPlan } from "../../../src/worker/scheduler/types.ts";
import { LIMITS, Rig, range, request } from "../scheduler/double.ts";

afterEach(() => jest.restoreAllMocks());

/** Idle work between test doubles, just after a step. There is one block to save, and one step of warm-up to run. */
function open({ savesAreSlow = false } = {}) {
  const done: string[] = [];
  const once = (work: string) => !done.includes(work) && done.push(work) > 0;
  const clock = jest.spyOn(performance, "now").mockReturnValue(0);
  const load = { usedCells: 100 };
  const warmUp = { pending: true, step: () => Object.assign(warmUp, { pending: !once("warm") }) };
  const idle = new IdleWork({
    scheduler: { load, eraseCache: () => once("erase") && Object.assign(load, { usedCells: 0 }) },
    archiver: { savesAreSlow, saveNext: (which) => once(which ?? "save") },
    warmUp,
    outbox: new Outbox(() => {}),
    checkCells: () => done.push("check"),
  } as unknown as IdleParts);
  idle.afterStep({ milliseconds: 1 });
  /** Works until it has to wait. Gives all that has been done by that time, and the length of the wait. */
  return (milliseconds: number) => {
    clock.mockReturnValue(milliseconds);
    let wait = 0;
    while (wait === 0) wait = idle.advance();
    return [done.join(), wait];
  };
}

test("an idle worker checks its cells and saves landmarks at once, saves the rest after a pause, and empties the pool for warm-up after a long one", () => {
  const at = open();
  expect(at(0)).toEqual(["check,landmarks", 250]);
  expect(at(250)).toEqual(["check,landmarks,save", 4750]);
  expect(at(5000)).toEqual(["check,landmarks,save,erase,warm", Infinity]);
});

test("slow saves wait for the long pause", () => {
  const at = open({ savesAreSlow: true });
  expect(at(250)).toEqual(["check", 4750]);
  expect(at(5000)[0]).toStartWith("check,save");
});

test("a failed check ends the loop with its cause, after the last token has been sent", async () => {
  const scheduler = new Scheduler(LIMITS);
  const sent: unknown[] = [];
  const outbox = new Outbox((parcel) => sent.push(...parcel));
  function checkCells(): never {
    throw new Error("the count is wrong");
  }
  const idle = new IdleWork({ scheduler, outbox, checkCells });
  const executor = { run: ({ chunks }: StepPlan) => ({ picked: chunks.map(() => [{ token: 1 }]) }) };
  const doubles = { executor, requests: { remove() {}, generationOf: () => ({}) }, vocabulary: { isEnd: () => false } };
  const parts = { ...doubles, scheduler, outbox, idle, observers: [idle] };
  scheduler.add(request(0, range(10), 3));
  await expect(new GenerationLoop(parts as unknown as GenerationParts).run()).rejects.toThrow("the count is wrong");
  expect(sent.at(-1)).toMatchObject({ outputs: [{ finished: true }] });
});

test("a slot's expected end counts an image's positions, and a slot that ends with an image is not checked", () => {
  const tokens = [1, 2, ...Array(10).fill(-1), 3, 4];
  const withImage = (id: number) => request(id, tokens, 1, { spans: [{ start: 2, cells: 10, positions: 3 }] });
  const finished = new Rig().add(withImage(0)).drain();
  expect(finished.scheduler.slotEnds()[0]).toEqual({ slot: 0, position: 7 });

  const cancelled = new Rig().add(withImage(0));
  while (cancelled.scheduler.load.usedCells < 12) cancelled.step();
  cancelled.scheduler.remove(0);
  expect(cancelled.drain().scheduler.slotEnds()).toEqual(range(5, 1).map((slot) => ({ slot, position: 0 })));
});
