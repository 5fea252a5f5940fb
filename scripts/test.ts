// Builds what the tests need, then runs their files side by side: npm test -- [arguments of bun test]
import { mkdir } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { cachePath } from "../src/common/support/paths.ts";
import { buildExecutable, buildWindowsExecutable } from "./build/executable.ts";
import { buildPatchedPeer } from "./build/peer.ts";
import { script } from "./build/shell.ts";
import { WINDOWS_LACK } from "./build/wine.ts";
import { INSTALL_TESTS, namedFiles, needsBuild } from "./test/selection.ts";

// A bound on hangs, not on speed: a test may have to download or convert a model first.
const TIMEOUT_MS = 300_000;

// Many tests wait for a timer, so it takes more workers than cores to keep those busy. The cap bounds the memory.
const WORKERS = Math.min(availableParallelism() + 2, 8);

// Each file's duration in the last whole run, by which the next run starts the slowest files first.
const TIMINGS = cachePath("tests", "timings.json");

await script(async () => {
  const args = process.argv.slice(2);
  const files = namedFiles(args);
  if (files.length === 0 || needsBuild(files)) {
    await buildExecutable();
    // Tests compare with llama.cpp's tools, whose first build would not fit in a test's time.
    await buildPatchedPeer({ vulkan: false });
  }
  if (!WINDOWS_LACK && files.some((file) => file.startsWith("tests/windows/"))) await buildWindowsExecutable();

  await mkdir(cachePath("tests"), { recursive: true });
  const flags = [`--timeout=${TIMEOUT_MS}`, `--parallel=${WORKERS}`, `--timings=${TIMINGS}`];
  // Each test process keeps its modules from one file to the next, which saves loading and compiling them again.
  flags.push("--no-isolate");
  if (files.length === 0) flags.push(...INSTALL_TESTS.map((pattern) => `--path-ignore-patterns=${pattern}`));
  if (args.length === 0) flags.push("--update-timings");
  const env = {
    // Hundreds of servers each clear a KV cache as they start, which takes fewer page faults in huge pages.
    GLIBC_TUNABLES: "glibc.malloc.hugetlb=1",
    // Every core is busy, so further threads of the garbage collector would only add work.
    BUN_JSC_numberOfGCMarkers: "1",
    ...process.env,
  };
  const run = Bun.spawn([process.execPath, "test", ...flags, ...args], {
    env,
    stdio: ["ignore", "inherit", "inherit"],
  });
  process.exit(await run.exited);
});
