import { copyFile, cp, readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { UserError } from "../../support/errors.ts";
import { selfCommand } from "../../support/self.ts";
import { embeddedRuntime } from "../embedded.ts";

/** The parts that call llama.cpp's C functions alone, and the libraries that MinGW's code needs. */
const PORTABLE = /^(engine-(core|layout|outputs|adapters|forced|node)|lib(stdc\+\+|gcc|winpthread).*)\.dll$/;

/** The folder of `llama.dll` in an unpacked build for Windows, if that is what `source` holds. */
export async function windowsBuildIn(source: string): Promise<string | undefined> {
  const [found] = await Array.fromAsync(new Bun.Glob("**/llama.dll").scan({ cwd: source, absolute: true }));
  return found && dirname(found);
}

/**
 * Makes a runtime of such a build. Those come without headers, to machines without a compiler, so it gets the built-in
 * bridge, and is refused unless its structures are laid out as the built-in llama.cpp's are.
 */
export async function fillFromWindowsBuild(folder: string, build: string) {
  const builtIn = await embeddedRuntime();
  const portable = builtIn.manifest.libraries.filter(({ name }) => PORTABLE.test(name));
  if (portable.length === 0) throw new UserError(`${build} is a build for Windows: give one for this system`);
  // ROCm's libraries read their kernels from folders beside themselves.
  await cp(build, folder, { recursive: true, filter: (path) => !path.endsWith(".exe") });
  for (const name of await readdir(folder)) if (name.startsWith("engine-")) await rm(join(folder, name));
  for (const { name } of portable) await copyFile(join(builtIn.folder, name), join(folder, name));

  const [ours, theirs] = await Promise.all([layoutOf(builtIn.folder), layoutOf(folder)]);
  if (!theirs || theirs !== ours) {
    const problem = theirs ? "lays its parameters out differently from" : "does not load, or lacks functions of";
    const way = "take a build of that version, or run its llama-server.exe as an outside server";
    throw new UserError(`that llama.cpp ${problem} llama.cpp ${builtIn.manifest.llamaVersion}: ${way}`);
  }
  return { llamaVersion: "unknown", patches: [] };
}

// In a process of its own, which can hold one runtime only, and may crash.
function layoutOf(runtime: string): Promise<string> {
  return Bun.spawn(selfCommand("__layout", runtime), { stderr: "ignore", windowsHide: true }).stdout.text();
}
