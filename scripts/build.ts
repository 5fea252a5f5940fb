// Builds dist/engine: npm run build -- [--no-vulkan] [--runtime NAME|FOLDER]... [--outfile FILE]
// or dist/engine.exe: npm run build -- --windows
import { existsSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { UserError } from "../src/common/support/errors.ts";
import { userPath } from "../src/common/support/paths.ts";
import { installedPath } from "../src/runtime/installed.ts";
import { buildExecutable, buildWindowsExecutable, DEFAULT_BUILD } from "./build/executable.ts";
import { script } from "./build/shell.ts";

const { values } = parseArgs({
  options: {
    "no-vulkan": { type: "boolean", default: false },
    windows: { type: "boolean", default: false },
    runtime: { type: "string", multiple: true, default: [] },
    outfile: { type: "string", default: DEFAULT_BUILD.outfile },
  },
});

/** A runtime that has been added on this machine, by its name, or any runtime's folder. */
function runtimeFolder(given: string): string {
  const folder = [userPath(given), installedPath(given)].find((each) => existsSync(join(each, "runtime.json")));
  if (!folder) throw new UserError(`--runtime ${given} is no runtime: make one with engine runtime add NAME DIR`);
  return folder;
}

await script(async () => {
  if (values.windows) return console.error(`Built ${await buildWindowsExecutable()}`);
  const outfile = userPath(values.outfile);
  await buildExecutable({ vulkan: !values["no-vulkan"], runtimes: values.runtime.map(runtimeFolder), outfile });
  console.error(`Built ${outfile}`);
});
