// Builds the executable, then runs the tests: npm test -- [arguments of bun test]
import { buildExecutable } from "./build/executable.ts";
import { buildPeer } from "./build/peer.ts";
import { script } from "./build/shell.ts";

// A bound on hangs, not on speed: a test may have to download or convert a model first.
const TIMEOUT_MS = 300_000;

await script(async () => {
  await buildExecutable();
  // Tests compare with llama-server, and its first build would not fit in their time.
  await buildPeer();
  const tests = Bun.spawn([process.execPath, "test", "--timeout", `${TIMEOUT_MS}`, ...process.argv.slice(2)], {
    stdio: ["ignore", "inherit", "inherit"],
  });
  process.exit(await tests.exited);
});
