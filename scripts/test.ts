// Builds the executable, then runs the tests: npm test -- [arguments of bun test]
import { buildExecutable, buildWindowsExecutable } from "./build/executable.ts";
import { projectPath } from "./build/layout.ts";
import { buildPeer } from "./build/peer.ts";
import { script } from "./build/shell.ts";
import { WINDOWS_LACK } from "./build/wine.ts";

// A bound on hangs, not on speed: a test may have to download or convert a model first.
const TIMEOUT_MS = 300_000;

const WINDOWS_TESTS = "tests/windows";

function test(...args: string[]): Promise<number> {
  const command = [process.execPath, "test", "--timeout", `${TIMEOUT_MS}`, ...args];
  return Bun.spawn(command, { stdio: ["ignore", "inherit", "inherit"] }).exited;
}

/** The other tests leave a core idle most of the time, and the build for Windows gets that. */
async function testAll(): Promise<number> {
  const command = ["nice", "-n", "19", process.execPath, projectPath("scripts/build.ts"), "--windows"];
  const building = Bun.spawn(command, { stdio: ["ignore", "ignore", "pipe"] });
  const log = building.stderr.text();
  const others = await test("--path-ignore-patterns", `${WINDOWS_TESTS}/**`);
  console.error(await log);
  return (await building.exited) || (await test(WINDOWS_TESTS)) || others;
}

await script(async () => {
  const args = process.argv.slice(2);
  await buildExecutable();
  // Tests compare with llama-server, and its first build would not fit in their time.
  await buildPeer();
  if (!WINDOWS_LACK && args.length === 0) process.exit(await testAll());
  if (!WINDOWS_LACK && args.some((arg) => arg.includes("windows"))) await buildWindowsExecutable();
  process.exit(await test(...args));
});
