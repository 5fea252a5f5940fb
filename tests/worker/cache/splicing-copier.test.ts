import { expect, test } from "bun:test";
import { Context, type ContextOptions } from "../../../src/runtime/core/context.ts";
import { Model } from "../../../src/runtime/core/model.ts";
import { NativeError } from "../../../src/runtime/library.ts";
import type { SlotArchive } from "../../../src/worker/cache/slot-archive.ts";
import { SplicingCopier } from "../../../src/worker/cache/splicing-copier.ts";
import { CopiedCheckpoints } from "../../../src/worker/loop/checkpoints.ts";
import { Executor, type RequestState } from "../../../src/worker/loop/executor.ts";
import type { Block, StepPlan } from "../../../src/worker/scheduler/types.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { core } from "../rig.ts";
import { range } from "../scheduler/double.ts";

const SLOTS = 3;

/** A context with a pool for each slot, whose slot 1 holds 20 tokens. */
async function open(shape: Parameters<typeof syntheticModel>[0], options?: Partial<ContextOptions>) {
  const stack = new DisposableStack();
  const model = stack.use(Model.load(core, { path: await syntheticModel(shape), devices: [] }));
  const sizes = { cells: 768, slots: SLOTS, batchSize: 64, threads: 1 };
  const context = stack.use(new Context(model, { ...sizes, unifiedKv: false, ...options }));
  const copier = SplicingCopier.open(context, SLOTS) as SplicingCopier;
  context.logits(range(20, 65), { slot: 1, rows: 1 });
  const next = (slot: number, position: number) => context.logits([66], { slot, position });
  return { context, copier, next, [Symbol.dispose]: () => stack.dispose() };
}

const cells = (start: number, end: number): Block => ({ kind: "cells", key: "", start, end });

test.each([
  ["transposed values", "dense", { flashAttention: "off" }],
  ["a sliding window", "sliding", {}],
  ["a model with no cells", "recurrent", {}],
] as const)("there is none for %s", async (_, shape, options) => {
  using rig = await open(shape, options);
  expect(rig.copier).toBeUndefined();
});

test("a state of another format, or cut short, is refused and leaves the slot as it was", async () => {
  using rig = await open("dense");
  using other = await open("dense", { cacheTypeK: "q8_0" });
  const { copier } = rig;
  copier.append(2, [{ block: cells(0, 8), state: copier.cells(1, 0, 8) }]);
  const good = copier.cells(1, 8, 20);
  for (const state of [other.copier.cells(1, 8, 20), good.subarray(0, -1), good.subarray(8), copier.cells(1, 8, 9)]) {
    expect(() => copier.append(2, [{ block: cells(8, 20), state }])).toThrow(NativeError);
  }
  copier.append(2, [{ block: cells(8, 20), state: good }]);
  expect(rig.next(2, 20)).toEqual(rig.next(1, 20));
});

test("a checkpoint that is refused takes back the cells that came with it", async () => {
  using rig = await open("hybrid");
  const { context, copier } = rig;
  const before = context.save(2, "whole");
  const blocks = [
    { block: cells(0, 20), state: copier.cells(1, 0, 20) },
    { block: { ...cells(20, 20), kind: "checkpoint" as const }, state: copier.checkpoint(1).subarray(0, -1) },
  ];
  expect(() => copier.append(2, blocks)).toThrow(NativeError);
  expect(context.stateSize(2, "whole")).toBe(before.length);
});

test("blocks can follow a prefix that was copied from another slot in the same step", async () => {
  using rig = await open("dense");
  const { context, copier } = rig;
  const saved = { block: cells(8, 20), state: copier.cells(1, 8, 20) };
  const archiveDouble = {
    restore() {
      copier.append(2, [saved]);
      return { transferred: true, restored: 1 };
    },
    recordCompute() {},
  };
  const expected = rig.next(1, 20);
  context.trim(1, 8);
  const plan: StepPlan = {
    operations: [{ kind: "copy", from: 1, slot: 2, position: -1 }],
    transfer: { kind: "restore", id: 0, slot: 2, from: 8, blocks: [saved.block], count: 1 },
    chunks: [],
    admitted: [0],
    preempted: 0,
  };
  context.logits(range(12, 40), { slot: 1, position: 8, rows: 1 });
  context.trim(1, 8);
  new Executor(context, new CopiedCheckpoints(context), copier, archiveDouble as unknown as SlotArchive).run(
    plan,
    {} as RequestState,
  );
  expect(rig.next(2, 20)).toEqual(expected);
});
