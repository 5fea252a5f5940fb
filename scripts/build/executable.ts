import { writeAtomically } from "../../src/support/atomic.ts";
import { projectPath } from "./layout.ts";
import { buildRuntime, stageRuntimes } from "./runtime.ts";
import { run } from "./shell.ts";

export interface BuildOptions {
  vulkan: boolean;
  /** Folders of further runtimes to embed. */
  runtimes: string[];
  outfile: string;
}

export const DEFAULT_BUILD: BuildOptions = { vulkan: true, runtimes: [], outfile: projectPath("dist/engine") };

/** Builds everything and returns the executable's path. */
export async function buildExecutable(options = DEFAULT_BUILD): Promise<string> {
  const archives = await stageRuntimes([await buildRuntime(options), ...options.runtimes]);
  await writeAtomically(options.outfile, (temporary) =>
    run(
      [
        ...[process.execPath, "build", "--compile", "--minify-whitespace", "--minify-syntax", "--splitting"],
        // Otherwise the executable runs whatever the current folder's bunfig.toml preloads.
        ...["--no-compile-autoload-dotenv", "--no-compile-autoload-bunfig"],
        ...["--asset-naming", "[name].[ext]", "--outfile", temporary, "src/main.ts", ...archives],
      ],
      projectPath(),
    ),
  );
  return options.outfile;
}
