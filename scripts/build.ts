// Builds dist/engine: npm run build -- [--no-vulkan] [--runtime FOLDER]... [--outfile FILE]
import { parseArgs } from "node:util";
import { userPath } from "../src/support/paths.ts";
import { buildExecutable, DEFAULT_BUILD } from "./build/executable.ts";
import { script } from "./build/shell.ts";

const { values } = parseArgs({
  options: {
    "no-vulkan": { type: "boolean", default: false },
    runtime: { type: "string", multiple: true, default: [] },
    outfile: { type: "string", default: DEFAULT_BUILD.outfile },
  },
});

await script(async () => {
  const outfile = userPath(values.outfile);
  await buildExecutable({ vulkan: !values["no-vulkan"], runtimes: values.runtime.map(userPath), outfile });
  console.error(`Built ${outfile}`);
});
