import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { cp, symlink } from "node:fs/promises";
import { delimiter, join } from "node:path";
import project from "../../package.json";
import { projectPath } from "../../scripts/build/layout.ts";
import { run } from "../../scripts/build/shell.ts";
import { cachePath } from "../../src/common/support/paths.ts";
import { runEngine, scratchFolder, spawnEngine, startServer, until } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const INSTALL = ["npm", "install", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];

async function packedTarball(): Promise<string> {
  const folder = scratchFolder();
  return join(folder, (await run(["npm", "pack", "--silent", projectPath()], folder)).trim());
}

/** A repository of the working tree, so that changes are tested before they are committed. */
async function gitUrl(): Promise<string> {
  const folder = scratchFolder();
  const files = await run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], projectPath());
  for (const file of files.split("\0").filter((name) => name && existsSync(projectPath(name)))) {
    await cp(projectPath(file), join(folder, file));
  }
  const git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
  for (const args of ["init", "add .", "commit -m test"]) await run([...git, ...args.split(" ")], folder);
  return `git+file://${folder}`;
}

async function installGlobally(source: string) {
  const prefix = scratchFolder();
  await run([...INSTALL, "--global", "--prefix", prefix, source], prefix);
  return { prefix, executable: join(prefix, "bin/engine") };
}

async function installInProject(source: string) {
  const prefix = scratchFolder();
  await Bun.write(join(prefix, "package.json"), "{}");
  await run([...INSTALL, source], prefix);
  return { prefix, executable: join(prefix, "node_modules/.bin/engine") };
}

/** A PATH with all of this one's programs but some. */
async function pathWithout(...programs: string[]): Promise<string> {
  const bin = scratchFolder();
  const taken = new Set(programs);
  for (const folder of (process.env.PATH ?? "").split(delimiter).filter(existsSync)) {
    for (const name of readdirSync(folder).filter((each) => !taken.has(each))) {
      taken.add(name);
      await symlink(join(folder, name), join(bin, name));
    }
  }
  return bin;
}

/** A user with no Bun, who has never run the command but for whom llama.cpp is compiled. */
async function newUser() {
  return { ENGINE_CACHE_DIR: cachePath(), ENGINE_DATA_DIR: scratchFolder(), PATH: await pathWithout("bun") };
}

describe.each([
  ["a packed tarball, globally", async () => installGlobally(await packedTarball())],
  ["a git URL, into a project", async () => installInProject(await gitUrl())],
])("installed from %s", (_, install) => {
  const installed = Promise.withResolvers<Awaited<ReturnType<typeof install>>>();

  test("it builds on first use and serves, as one process that leaves the package untouched", async () => {
    installed.resolve(install());
    const { prefix, executable } = await installed.promise;
    const snapshot = () => run(["find", prefix, "-printf", "%p %T@\\n"]);
    const before = await snapshot();
    const cwd = scratchFolder();
    await cp(await syntheticModel("dense"), join(cwd, "a model.gguf"));
    await Bun.write(join(cwd, "bunfig.toml"), 'preload = ["./missing.ts"]');
    await Bun.write(join(cwd, ".env"), "ENGINE_API_KEY=from-a-stray-file");
    const launch = { executable, cwd, env: await newUser() };

    await using server = await startServer(["-m", "a model.gguf", "--device", "cpu"], launch);
    const reply = await server.json("/v1/completions", { prompt: "Hello", max_tokens: 4 });
    expect(reply.usage.completion_tokens).toBe(4);
    expect(readlinkSync(`/proc/${server.child.pid}/exe`)).toStartWith(realpathSync(launch.env.ENGINE_DATA_DIR));
    await server.stop();
    expect(server.child.exitCode).toBe(0);

    expect(await runEngine(["version"], launch)).toEqual({
      stdout: `engine ${project.version}\n`,
      stderr: "",
      code: 0,
    });
    expect(await snapshot()).toBe(before);
  });

  test("a first use without CMake names the package to install", async () => {
    const { executable } = await installed.promise;
    const env = { ...(await newUser()), ENGINE_CACHE_DIR: scratchFolder(), PATH: await pathWithout("bun", "cmake") };
    const { stdout, stderr, code } = await runEngine(["version"], { executable, env });
    expect(stderr).toMatch(/error: the build needs cmake: run sudo (apt install|dnf install|pacman -S) cmake\n/);
    expect({ stdout, code }).toEqual({ stdout: "", code: 1 });
  });

  test("SIGTERM stops a first build, and keeps nothing of it", async () => {
    const { executable } = await installed.promise;
    const env = await newUser();
    const child = spawnEngine(["version"], { executable, env });
    const builds = join(env.ENGINE_DATA_DIR, "executables");
    await until(
      () => existsSync(builds) && readdirSync(builds).some((name) => existsSync(join(builds, name, "package/build"))),
    );
    child.kill();
    expect(await child.exited).toBe(143);
    expect(readdirSync(builds)).toEqual([]);
  });
});
