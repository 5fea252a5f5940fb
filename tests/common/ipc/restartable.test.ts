import { expect, jest, test } from "bun:test";
import { Restartable, within } from "../../../src/common/ipc/restartable.ts";

/** A test double of a child. Its one call is never answered, and it ends only when `exit` is called. */
function childDouble() {
  const [end, call] = [Promise.withResolvers<void>(), Promise.withResolvers<never>()];
  call.promise.catch(() => {});
  const child = {
    alive: true,
    ended: end.promise,
    answer: call.promise,
    exit: end.resolve,
    async kill(cause = "it was stopped") {
      child.alive = false;
      call.reject(new Error(cause));
    },
  };
  return child;
}

test("callers share one child, and its replacement starts only once it has ended", async () => {
  const start = jest.fn(childDouble);
  const children = new Restartable(start);
  const [first, same] = await Promise.all([children.get(), children.get()]);
  expect(same).toBe(first);
  await first.kill();
  const next = children.get();
  await Bun.sleep(1);
  expect(start).toHaveBeenCalledTimes(1);
  first.exit();
  expect(await next).not.toBe(first);
});

test("a start that fails is tried again by the next caller", async () => {
  const children = new Restartable(jest.fn(childDouble).mockImplementationOnce(() => Promise.reject("no memory")));
  await expect(children.get()).rejects.toBe("no memory");
  expect((await children.get()).alive).toBeTrue();
});

test("a child that is still starting is killed too", async () => {
  const children = new Restartable(() => Bun.sleep(1).then(childDouble));
  const child = children.get();
  await children.kill();
  expect((await child).alive).toBeFalse();
});

test("a child that misses its deadline is killed, and the error says why", async () => {
  const [child, onMissed] = [childDouble(), jest.fn()];
  await expect(within(child, { seconds: 0.02, onMissed }, child.answer)).rejects.toThrow("no progress for 0.02 s");
  expect(onMissed).toHaveBeenCalled();
});

test("a child that shows activity may take longer, until its caller gives up", async () => {
  const child = childDouble();
  let reads = 0;
  const deadline = { seconds: 0.02, activity: () => `${reads++}`, signal: AbortSignal.timeout(100) };
  await expect(within(child, deadline, child.answer)).rejects.toThrow("it was stopped");
});
