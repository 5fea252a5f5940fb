import { expect, test } from "bun:test";
import { Rig, range, request } from "./double.ts";

const job = (id: number, owner: string, more = {}) => request(id, range(8, 100 * id), 5, { owner, ...more });
const started = (rig: Rig) => rig.drain().plans.flatMap(({ admitted }) => admitted);

test("another key's request takes the next free slot, ahead of a backlog", () => {
  const rig = new Rig({ parallel: 4 }).add(...range(24).map((id) => job(id, "batch")));
  rig.step();
  expect(started(rig.add(job(99, "person")))).toEqual([0, 1, 2, 3, 99, ...range(20, 4)]);
});

test("two backlogs alternate, and the time that a key was idle earns it nothing", () => {
  const rig = new Rig({ parallel: 1 }).add(...range(8).map((id) => job(id, "a")));
  while (rig.finished.length < 4) rig.step();
  rig.add(...range(4, 10).map((id) => job(id, "b")));
  expect(started(rig).slice(4)).toEqual([10, 4, 11, 5, 12, 6, 13, 7]);
});

test("keys that always have one request open do not starve a backlog", () => {
  const rig = new Rig({ parallel: 1 }).add(job(0, "batch"), job(1, "batch"), job(10, "a"), job(11, "b"));
  for (let seen = 0; !rig.finished.includes(1); rig.step()) {
    expect(rig.finished.length).toBeLessThan(6);
    for (const id of rig.finished.slice(seen)) if (id >= 10) rig.add(job(id + 2, id % 2 ? "b" : "a"));
    seen = rig.finished.length;
  }
});

test("neither cancelled requests nor those of a lower priority count against a key", () => {
  const rig = new Rig({ parallel: 1 }).add(...range(4).map((id) => job(id, "a")));
  rig.step();
  rig.add(...range(5, 10).map((id) => job(id, "b", { priority: id < 13 ? 0 : 1 })));
  for (const id of [10, 11, 12]) rig.scheduler.remove(id);
  expect(started(rig.add(job(20, "b")))).toEqual([0, 20, 1, 2, 3, 13, 14]);
});
