// Builds the executable and serves a small model: npm start -- [flags of engine serve]
import { buildExecutable, DEFAULT_BUILD } from "./build/executable.ts";
import { script } from "./build/shell.ts";
import { withDefaultModel } from "./default-model.ts";

await script(async () => {
  await buildExecutable();
  const engine = DEFAULT_BUILD.outfile;
  // npm runs scripts in the checkout, but a path in the flags is meant from where the user stands.
  process.chdir(process.env.INIT_CWD ?? ".");
  const flags = await withDefaultModel(process.argv.slice(2));
  // Becoming the server leaves signals and the exit code to it.
  process.execve?.(engine, [engine, "serve", ...flags], process.env);
});
