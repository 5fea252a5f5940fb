// Builds the executable, then runs the tests: npm test -- [arguments of bun test]
import { buildExecutable } from "./build/executable.ts";
import { script } from "./build/shell.ts";

await script(async () => {
  await buildExecutable();
  const tests = Bun.spawn([process.execPath, "test", ...process.argv.slice(2)], {
    stdio: ["ignore", "inherit", "inherit"],
  });
  process.exit(await tests.exited);
});
