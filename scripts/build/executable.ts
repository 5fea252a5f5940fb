import { copyFile, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { writeAtomically } from "../../src/common/support/atomic.ts";
import { UserError } from "../../src/common/support/errors.ts";
import { openRuntime } from "../../src/runtime/installed.ts";
import { readRuntime } from "../../src/runtime/manifest.ts";
import bunForWindows from "../../third_party/bun-windows.json";
import { projectPath } from "./layout.ts";
import { MINGW_COMPILER, WINDOWS } from "./platform.ts";
import { buildRuntime, stageBridgeSources, stageRuntimes } from "./runtime.ts";
import { run } from "./shell.ts";
import { unpackPinned } from "./tarball.ts";

export interface BuildOptions {
  vulkan: boolean;
  llguidance?: boolean;
  /** Folders of further runtimes to embed. */
  runtimes: string[];
  outfile: string;
}

export const DEFAULT_BUILD: BuildOptions = { vulkan: true, runtimes: [], outfile: projectPath("dist/engine") };

/** Builds everything and returns the executable's path. */
export async function buildExecutable(options = DEFAULT_BUILD): Promise<string> {
  const builtIn = await readRuntime(await buildRuntime(options));
  // A further runtime may need this build's bridge, which a migration takes from the staged files.
  const [, sources] = await Promise.all([stageRuntimes([builtIn.folder]), stageBridgeSources()]);
  const further = await Promise.all(options.runtimes.map((folder) => openRuntime(folder, builtIn)));
  const archives = await stageRuntimes([builtIn, ...further].map(({ folder }) => folder));
  return compile([...archives, sources], options.outfile);
}

export const WINDOWS_EXECUTABLE = projectPath("dist/engine.exe");

/** Builds everything for Windows with MinGW, and returns the executable's path. */
export async function buildWindowsExecutable(): Promise<string> {
  if (!MINGW_COMPILER) throw new UserError("a build for Windows needs MinGW: install g++-mingw-w64-x86-64-posix");
  if (!bunForWindows.package.endsWith(`@${Bun.version}`)) {
    throw new UserError(`third_party/bun-windows.json must pin Bun ${Bun.version}, as package.json does`);
  }
  const runtimes = await stageRuntimes([await buildRuntime({ vulkan: true, platform: WINDOWS })], "build/windows");
  const bun = await unpackPinned(bunForWindows, "bin/bun.exe");
  return compile(runtimes, WINDOWS_EXECUTABLE, ["--target=bun-windows-x64", `--compile-executable-path=${bun}`]);
}

async function compile(archives: string[], outfile: string, target: string[] = []): Promise<string> {
  await writeAtomically(outfile, async (temporary) => {
    // The output's name becomes the entry's in stack traces, so it must not be the temporary one.
    const folder = await mkdtemp(projectPath("build/executable-"));
    const output = join(folder, `engine${target.length > 0 ? ".exe" : ""}`);
    try {
      await bundle(archives, output, target);
      await copyFile(output, temporary);
    } finally {
      await rm(folder, { recursive: true });
    }
  });
  return outfile;
}

function bundle(archives: string[], outfile: string, target: string[]): Promise<string> {
  return run(
    [
      ...[process.execPath, "build", "--compile", ...target, "--minify-whitespace", "--minify-syntax", "--splitting"],
      // With bytecode no process has to parse the source as it starts. Top-level await needs the ESM format.
      ...["--bytecode", "--format=esm"],
      // Otherwise the executable runs whatever the current folder's bunfig.toml preloads.
      ...["--no-compile-autoload-dotenv", "--no-compile-autoload-bunfig"],
      ...["--asset-naming", "[name].[ext]", "--outfile", outfile, "src/main.ts", ...archives],
    ],
    projectPath(),
  );
}
