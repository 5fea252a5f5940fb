// Builds an installed package's executable, then becomes it. engine.sh runs this: INPUTS EXECUTABLE [arguments]
import { existsSync } from "node:fs";
import { chmod, cp, mkdir, readdir, rename, rm, symlink } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, dirname, join, resolve } from "node:path";
import project from "../package.json";
import { ensureFolder } from "../src/common/support/atomic.ts";
import { messageOf, UserError } from "../src/common/support/errors.ts";
import { cachePath } from "../src/common/support/paths.ts";
import { projectPath } from "./build/layout.ts";
import { script } from "./build/shell.ts";

const [inputs = "", path = "", ...args] = process.argv.slice(2);
const executable = resolve(path);

/** The package's own folder may be read-only, and a build writes beside its source. */
async function copyPackage(folder: string): Promise<void> {
  await mkdir(folder);
  for (const name of inputs.split(" ")) await cp(projectPath(name), join(folder, name), { recursive: true });
  for (const name of await readdir(folder, { recursive: true })) await chmod(join(folder, name), 0o700);
}

/** `NODE_PATH` would not do, since Bun ignores the `exports` of the packages that it finds there. */
async function linkDependencies(copy: string): Promise<void> {
  for (const name of Object.keys(project.dependencies)) {
    const places = createRequire(import.meta.url).resolve.paths(name) ?? [];
    const installed = places.map((place) => join(place, name)).find(existsSync);
    if (!installed) throw new UserError(`the package ${name} is missing: install engine again`);
    const link = join(copy, "node_modules", name);
    await mkdir(dirname(link), { recursive: true });
    await symlink(installed, link);
  }
}

async function build(copy: string): Promise<void> {
  const child = Bun.spawn([process.execPath, "scripts/build.ts"], {
    cwd: copy,
    env: { ...process.env, ENGINE_CACHE_DIR: cachePath() },
    // Standard output belongs to the command that follows.
    stdio: ["ignore", process.stderr.fd, "inherit"],
    // In a group of their own, the compilers can all be stopped.
    detached: true,
  });
  const signals = ["SIGTERM", "SIGINT", "SIGHUP"] as const;
  const stop = () => process.kill(-child.pid, "SIGTERM");
  for (const signal of signals) process.once(signal, stop);
  const code = await child.exited;
  for (const signal of signals) process.off(signal, stop);
  if (child.signalCode) throw new UserError("the build was stopped", code);
  if (code !== 0) throw new UserError("engine is not built: put that right and run it again");
}

await script(async () => {
  console.error("Building engine for its first use. Unless llama.cpp is already compiled, this takes some minutes.");
  await ensureFolder(dirname(executable), async (staging) => {
    const copy = join(staging, "package");
    await copyPackage(copy);
    await linkDependencies(copy);
    await build(copy);
    await rename(join(copy, "dist/engine"), join(staging, basename(executable)));
    await rm(copy, { recursive: true });
  }).catch((error) => {
    if (error instanceof UserError) throw error;
    throw new UserError(`cannot build ${executable} (${messageOf(error)}): set ENGINE_DATA_DIR to a writable folder`);
  });
  process.execve?.(executable, [executable, ...args], process.env);
});
