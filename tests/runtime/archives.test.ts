// Archives laid out as AMD's and Lemonade's are. They hold the built-in libraries and a double of the backend.
import { afterAll, expect, test } from "bun:test";
import { copyFileSync, cpSync, mkdirSync, readdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { run } from "../../scripts/build/shell.ts";
import { fileSha256 } from "../../src/common/support/hash.ts";
import { type Double, doubleRuntime, type Machine, machineWith } from "../backend/double.ts";
import { greedy } from "../backend/traffic.ts";
import { scratchFolder } from "../support/scratch.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { folderOf, listed, makeEarlier, NO_COMPILER } from "./earlier.ts";

async function copyLibraries(double: Double, folder: string): Promise<void> {
  const runtime = await doubleRuntime(double);
  mkdirSync(folder, { recursive: true });
  for (const name of readdirSync(runtime).filter((each) => /^lib(ggml|llama\.)/.test(each))) {
    copyFileSync(join(runtime, name), join(folder, name));
  }
}

const parent = scratchFolder();
const amd = join(parent, "llama-b1-bin-manylinux-hrx-x64");
await copyLibraries("amd-hrx", join(amd, "lib"));
for (const headers of ["include", "ggml/include"]) {
  cpSync(join(await pristineSource(), headers), join(amd, "include"), { recursive: true });
}
await Bun.write(join(amd, "lib/libhsa-runtime64.so.1.18"), "never loaded by the double");
symlinkSync("libhsa-runtime64.so.1.18", join(amd, "lib/libhsa-runtime64.so.1"));
const archive = join(scratchFolder(), "hrx.tar.gz");
await run(["tar", "-I", "gzip -1", "-cf", archive, "-C", parent, "."]);
const sha256 = await fileSha256(archive);

const releases = Bun.serve({
  hostname: "127.0.0.1",
  port: 0,
  fetch: ({ url }) =>
    url.endsWith("/hrx.tar.gz") ? new Response(Bun.file(archive)) : new Response("", { status: 404 }),
});
afterAll(() => releases.stop(true));

async function expectServing(machine: Machine, device: string): Promise<void> {
  await using server = await machine.serve(["-m", await syntheticModel("dense"), "--device", device, "-c", "512"]);
  expect((await greedy(server, "hello", 3)).tokens).toHaveLength(3);
}

test("AMD's archive is added from its URL with no compiler, and its own HSA is used", async () => {
  const machine = await machineWith();
  const args = ["runtime", "add", "hrx", `${releases.url}hrx.tar.gz`, "--sha256", `sha256:${sha256.toUpperCase()}`];
  const { stdout, stderr } = await machine.run(args, NO_COMPILER);
  expect(stdout, stderr).toMatch(/hrx +HRX0 +hrx/);
  await expectServing(machine, "hrx");
  const { findings } = await machine.json(["doctor"]);
  const hsa = findings.find(({ subject }: { subject: string }) => subject.trim() === "HSA");
  expect(hsa).toEqual({ subject: "  HSA", found: expect.stringMatching(/runtimes\/hrx\/archive\/.*so\.1$/) });
});

test("a runtime that an earlier release added from that archive keeps its HSA, also when it is added again", async () => {
  const machine = await machineWith();
  await machine.run(["runtime", "add", "hrx", archive], NO_COMPILER);
  await makeEarlier(folderOf(machine, "hrx"));
  const hsaIn = async (folder: string) => {
    const [path] = (await Bun.file(join(folder, "runtime.json")).json()).libraryPath;
    return Bun.file(resolve(folder, path, "libhsa-runtime64.so.1")).text();
  };
  expect(await hsaIn((await listed(machine)).folder)).toBe("never loaded by the double");
  await expectServing(machine, "hrx");
  expect((await machine.run(["runtime", "add", "hrx", folderOf(machine, "hrx")], NO_COMPILER)).code).toBe(0);
  expect(await hsaIn(folderOf(machine, "hrx"))).toBe("never loaded by the double");
});

test.each([
  [[`${releases.url}hrx.tar.gz`], "--sha256"],
  [[`${releases.url}other.tar.gz`, "--sha256", sha256], "the server answered 404"],
  [[archive, "--sha256", "0".repeat(64)], `has the SHA-256 ${sha256}`],
  [[archive, "--sha256", "abc"], "64 hexadecimal digits"],
  [[amd, "--sha256", sha256], "is a folder"],
  [[], "Lemonade has no hrx build"],
])("adding %j is refused, and nothing is kept", async (args, cause) => {
  const machine = await machineWith();
  const { stderr, code } = await machine.run(["runtime", "add", "hrx", ...args], { XDG_CACHE_HOME: scratchFolder() });
  expect(stderr).toContain(cause);
  expect(code).not.toBe(0);
  expect(await machine.runtimeNames()).toEqual([]);
});

test("engine runtime add hrx alone takes Lemonade's install", async () => {
  const [machine, XDG_CACHE_HOME] = [await machineWith(), scratchFolder()];
  cpSync(amd, join(XDG_CACHE_HOME, "lemonade/bin/llamacpp-hrx/hrx"), { recursive: true, verbatimSymlinks: true });
  const { stdout, stderr } = await machine.run(["runtime", "add", "hrx"], { ...NO_COMPILER, XDG_CACHE_HOME });
  expect(stdout, stderr).toMatch(/hrx +HRX0 +hrx/);
});

test("a ROCm build with no headers is taken if its layout is ours, and add says that it lacks W4A4", async () => {
  const [machine, folder] = [await machineWith(), scratchFolder()];
  await copyLibraries("rocm", folder);
  mkdirSync(join(folder, "ggml/backends0"), { recursive: true });
  renameSync(join(folder, "libggml-hip.so"), join(folder, "ggml/backends0/libggml-hip.so"));
  const { stderr } = await machine.run(["runtime", "add", "rocm", folder], NO_COMPILER);
  expect(stderr).toContain("has no W4A4");
  rmSync(folder, { recursive: true });
  await expectServing(machine, "rocm");
});
