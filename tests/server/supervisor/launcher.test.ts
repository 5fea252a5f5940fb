import { afterEach, beforeEach, expect, jest, spyOn, test } from "bun:test";
import { DeviceAbsent } from "../../../src/common/ipc/calls.ts";
import type { LoadSpec } from "../../../src/common/protocol/load.ts";
import { DoesNotFit } from "../../../src/common/support/errors.ts";
import { log } from "../../../src/common/support/log.ts";
import { until } from "../../support/until.ts";
import { launcherOn, loadedOn, NEVER } from "./double.ts";

beforeEach(() => void spyOn(log, "info").mockImplementation(() => {}));
afterEach(() => jest.restoreAllMocks());

const { signal } = new AbortController();

/** A load that throws on the first device while `fails` says so. */
function failing(error: Error, fails = (_: LoadSpec & { selfTest: boolean }) => true) {
  return {
    load(spec: LoadSpec & { selfTest: boolean }) {
      if (spec.target.profile.name === "first" && fails(spec)) throw error;
      return loadedOn(spec);
    },
  };
}

test("an absent device is passed over, its worker ended, and the reason names it", async () => {
  const { launcher, workers } = launcherOn(["first", "second"], failing(new DeviceAbsent("no driver")));
  const { target } = await launcher.start();
  expect([target.profile.name, target.reason]).toEqual(["second", "first (runtime added) is unavailable"]);
  expect(workers.map(({ ending }) => ending !== undefined)).toEqual([true, false]);
});

test("the last device's absence is the error", async () => {
  const { launcher } = launcherOn(["first"], failing(new DeviceAbsent("no driver")));
  await expect(launcher.start()).rejects.toThrow("no driver");
});

test("a model that does not fit is not tried on another device", async () => {
  const { launcher, workers } = launcherOn(["first", "second"], failing(new DoesNotFit("too large")));
  await expect(launcher.start()).rejects.toBeInstanceOf(DoesNotFit);
  expect(workers).toHaveLength(1);
});

test("a start that is given up ends its worker", async () => {
  const { launcher, workers } = launcherOn(["first"], { load: () => NEVER });
  const controller = new AbortController();
  const started = launcher.start(controller.signal);
  await until(() => workers[0]);
  controller.abort();
  await expect(started).rejects.toThrow("it did not finish loading");
});

test("a replacement keeps the first worker's context, and has to pass a test", async () => {
  const { launcher, workers } = launcherOn(["first"]);
  await launcher.start();
  await launcher.restart(signal, true);
  expect(workers.map(({ spec }) => [spec?.limits?.contextSize, spec?.selfTest])).toEqual([
    [undefined, false],
    [4096, true],
  ]);
});

test("a device that cannot load the model again gets a second try, then gives way", async () => {
  const { launcher, workers } = launcherOn(
    ["first", "second"],
    failing(new Error("device lost"), ({ selfTest }) => selfTest),
  );
  await launcher.start();
  await launcher.restart(signal, true);
  expect(workers.map(({ target }) => target.profile.name)).toEqual(["first", "first", "first", "second"]);
});

test("a device gives way at its fifth fault, not counting those of a request", async () => {
  const { launcher } = launcherOn(["first", "second"]);
  await launcher.start();
  const devices: string[] = [];
  for (const blamesDevice of [true, true, false, false, true, true, true]) {
    devices.push((await launcher.restart(signal, blamesDevice)).target.profile.name);
  }
  expect(devices).toEqual([...Array(6).fill("first"), "second"]);
});
