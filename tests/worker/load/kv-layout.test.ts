import { expect, test } from "bun:test";
import rocm from "../../../config/devices/rocm.json";
import { layoutOf } from "../../../src/worker/load/kv-layout.ts";
import { splitForAttention } from "../../../src/worker/loop/splits.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { specFor, target } from "../rig.ts";

const NO_ROWS = "Flash Attention over K/V rows not supported, set to disabled";

async function layoutOn(attention: string, settings = {}, warnings = "", profile = target.profile) {
  const runtime = { ...target.runtime, traits: { ...target.runtime.traits, attention } };
  const spec = { ...(await specFor(await syntheticModel("dense"), settings)), target: { ...target, runtime, profile } };
  const contextDouble = { model: { facts: { recurrent: false } }, facts: { warnings } };
  return layoutOf(spec, contextDouble, { slots: 4, unifiedKv: spec.settings.unifiedKv });
}

test("steps are split for attention only in one pool, on a runtime that attends by rows", async () => {
  expect((await layoutOn("rows")).split).toBe(splitForAttention);
  expect((await layoutOn("paged")).split).toBeUndefined();
  expect((await layoutOn("rows", { unifiedKv: false })).split).toBeUndefined();
  expect((await layoutOn("rows", { flashAttention: "off" })).split).toBeUndefined();
  expect((await layoutOn("rows", {}, NO_ROWS)).split).toBeUndefined();
});

test("conversations crowd each other where tokens read the whole pool, unless that layout was asked for", async () => {
  expect((await layoutOn("pool")).crowds).toBeTrue();
  expect((await layoutOn("rows", {}, NO_ROWS)).crowds).toBeTrue();
  expect((await layoutOn("rows")).crowds).toBeFalse();
  expect((await layoutOn("paged", {}, NO_ROWS)).crowds).toBeFalse();
  expect((await layoutOn("pool", { unifiedKv: true })).crowds).toBeFalse();
});

test("our patches give ROCm no paged attention", async () => {
  expect((await layoutOn("paged", {}, NO_ROWS, rocm)).crowds).toBeTrue();
});
