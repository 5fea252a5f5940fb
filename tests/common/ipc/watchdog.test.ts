import { afterEach, beforeEach, expect, jest, test } from "bun:test";
import { Watchdog } from "../../../src/common/ipc/watchdog.ts";

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

function watch({ busy = true, allowance = 1 }) {
  const onStall = jest.fn();
  const watchdog = new Watchdog(10, { busy: () => busy, allowance: () => allowance, onStall });
  function stallsWithin(seconds: number): boolean {
    jest.advanceTimersByTime(1000 * seconds);
    return onStall.mock.calls.length > 0;
  }
  return { watchdog, stallsWithin };
}

test("progress starts the wait again", () => {
  const { watchdog, stallsWithin } = watch({});
  expect(stallsWithin(9)).toBeFalse();
  watchdog.progress();
  expect([stallsWithin(9), stallsWithin(2)]).toEqual([false, true]);
});

test("a worker without work never stalls", () => {
  expect(watch({ busy: false }).stallsWithin(1000)).toBeFalse();
});

test("a device that compiles is given longer", () => {
  const { stallsWithin } = watch({ allowance: 3 });
  expect([stallsWithin(29), stallsWithin(2)]).toEqual([false, true]);
});

test("a model whose steps are slow is given longer", () => {
  const { watchdog, stallsWithin } = watch({});
  watchdog.progress(8000);
  expect([stallsWithin(31), stallsWithin(2)]).toEqual([false, true]);
});

test("a load that keeps reading never stalls, and one that stops does", () => {
  const onStall = jest.fn();
  let [bytes, reads] = [0, true];
  new Watchdog(10, { busy: () => true, allowance: () => 1, activity: () => `${reads ? ++bytes : bytes}`, onStall });
  jest.advanceTimersByTime(100_000);
  expect(onStall).not.toHaveBeenCalled();
  reads = false;
  jest.advanceTimersByTime(11_000);
  expect(onStall).toHaveBeenCalledWith(10);
});
