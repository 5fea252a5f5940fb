import { copyFile, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { writeAtomically } from "../../src/support/atomic.ts";
import { projectPath } from "./layout.ts";
import { buildRuntime, stageBridgeSources, stageRuntimes } from "./runtime.ts";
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
  const runtimes = await stageRuntimes([await buildRuntime(options), ...options.runtimes]);
  const archives = [...runtimes, await stageBridgeSources()];
  await writeAtomically(options.outfile, async (temporary) => {
    // The output's name becomes the entry's in stack traces, so it must not be the temporary one.
    const folder = await mkdtemp(projectPath("build/executable-"));
    try {
      await compile(archives, join(folder, "engine"));
      await copyFile(join(folder, "engine"), temporary);
    } finally {
      await rm(folder, { recursive: true });
    }
  });
  return options.outfile;
}

function compile(archives: string[], outfile: string): Promise<string> {
  return run(
    [
      ...[process.execPath, "build", "--compile", "--minify-whitespace", "--minify-syntax", "--splitting"],
      // Otherwise the executable runs whatever the current folder's bunfig.toml preloads.
      ...["--no-compile-autoload-dotenv", "--no-compile-autoload-bunfig"],
      ...["--asset-naming", "[name].[ext]", "--outfile", outfile, "src/main.ts", ...archives],
    ],
    projectPath(),
  );
}
