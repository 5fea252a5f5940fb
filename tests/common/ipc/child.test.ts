import { expect, test } from "bun:test";
import { ChildLost } from "../../../src/common/ipc/calls.ts";
import { Child } from "../../../src/common/ipc/child.ts";
import { activityOf } from "../../../src/common/system/activity.ts";
import { until } from "../../support/until.ts";

/** A test double of a child's work, on the real channel. */
const SCRIPT = `
  import { writeSync } from "node:fs";
  import { answerParent, sendToParent } from "${import.meta.dir}/../../../src/common/ipc/parent.ts";
  await answerParent({
    echo: (value) => value,
    later: () => Bun.sleep(10).then(() => "later"),
    fill: (bytes) => Buffer.alloc(bytes, 1).length,
    abort() {
      sendToParent([{ type: "last" }]);
      writeSync(2, "/src/ggml.c:12: GGML_ASSERT(sound) failed\\n");
      process.kill(process.pid, "SIGKILL");
    },
  });`;

function start() {
  const child = new Child([process.execPath, "-e", SCRIPT]);
  const events: object[] = [];
  const caller = child.connect<Record<string, (argument?: unknown) => unknown>, { type: string }>({
    onEvent: (event) => events.push(event),
  });
  return { child, caller, events, [Symbol.asyncDispose]: () => child[Symbol.asyncDispose]() };
}

test("typed arrays and infinities cross whole, and a child's timers run while it listens", async () => {
  await using rig = start();
  const value = { bias: -Infinity, rows: Float32Array.from({ length: 2_000_000 }, (_, index) => index) };
  expect(await rig.caller.call("echo", value)).toEqual(value);
  expect(await rig.caller.call("later", undefined)).toBe("later");
});

test("a crash fails calls with ggml's reason, after the messages that came before it", async () => {
  await using rig = start();
  const error = await rig.caller.call("abort", undefined).catch((error) => error);
  expect(error).toBeInstanceOf(ChildLost);
  expect(error.message).toBe("it ended on SIGKILL (ggml.c:12: GGML_ASSERT(sound) failed)");
  expect(rig.events).toEqual([{ type: "last" }]);
  await expect(rig.caller.call("echo", 1)).rejects.toBeInstanceOf(ChildLost);
});

test("a program that cannot be started fails its calls", async () => {
  const caller = new Child(["/no/such/program"]).connect<{ echo(value: number): number }>();
  await expect(caller.call("echo", 1)).rejects.toThrow("it could not be started");
});

test("a process's activity changes when it takes memory, and stands still while it is stopped", async () => {
  await using rig = start();
  const pid = rig.child.pid as number;
  await rig.caller.call("echo", 1);
  const before = activityOf(pid);
  await rig.caller.call("fill", 2 ** 24);
  process.kill(pid, "SIGSTOP");
  await until(async () => (await Bun.file(`/proc/${pid}/stat`).text()).includes(") T"));
  await Bun.sleep(50);
  const stopped = activityOf(pid);
  await Bun.sleep(50);
  expect([before === stopped, activityOf(pid) === stopped]).toEqual([false, true]);
});
