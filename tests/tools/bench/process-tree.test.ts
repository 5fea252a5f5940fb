import { expect, test } from "bun:test";
import { MiB } from "../../../src/common/support/units.ts";
import { treeMemory } from "../../../src/tools/bench/process-tree.ts";

test("a process's memory includes its child's", async () => {
  const hold = `globalThis.held = Buffer.alloc(${128 * MiB}, 1); console.log("held"); await Bun.stdin.text()`;
  const shell = Bun.spawn(["sh", "-c", '"$0" -e "$1"; exit', process.execPath, hold], { stdin: "pipe" });
  await shell.stdout.getReader().read();
  const bytes = await treeMemory(shell.pid);
  await shell.stdin.end();
  await shell.exited;
  expect(bytes).toBeGreaterThan(128 * MiB);
  expect(bytes).toBeLessThan(256 * MiB);
});
