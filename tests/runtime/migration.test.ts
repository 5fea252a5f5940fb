import { expect, test } from "bun:test";
import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectPath } from "../../scripts/build/layout.ts";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { buildPeer } from "../../scripts/build/peer.ts";
import { run } from "../../scripts/build/shell.ts";
import { OPTIONAL_PARTS } from "../../src/runtime/add/compile.ts";
import { keepHeaders, openHeaders } from "../../src/runtime/add/headers.ts";
import { headersIn } from "../../src/runtime/add/survey.ts";
import { readStoredRuntime } from "../../src/runtime/manifest.ts";
import { doubleRuntime, type Machine, machineWith } from "../backend/double.ts";
import { greedy } from "../backend/traffic.ts";
import { dataUrl } from "../server/api/images.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";
import { disc } from "../support/pictures.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { contentOf, folderOf, listed, makeEarlier, NO_COMPILER } from "./earlier.ts";

const double = await readStoredRuntime(await doubleRuntime("hrx"));

/** A machine whose runtime `old` has the double's libraries. */
async function machineWithCopy(): Promise<[Machine, string]> {
  const machine = await machineWith();
  const folder = folderOf(machine, "old");
  mkdirSync(folder);
  for (const { name } of [...double.manifest.libraries, { name: "runtime.json" }]) {
    copyFileSync(join(double.folder, name), join(folder, name));
  }
  return [machine, folder];
}

async function machineWithEarlier(): Promise<[Machine, string]> {
  const [machine, folder] = await machineWithCopy();
  await makeEarlier(folder);
  return [machine, folder];
}

async function expectServing(machine: Machine): Promise<void> {
  const flags = ["-m", await syntheticModel("dense"), "--runtime", "old", "-c", "512"];
  await using server = await machine.serve(flags, NO_COMPILER);
  expect((await greedy(server, "hello", 3)).tokens).toHaveLength(3);
}

test("an earlier runtime is migrated once, also by processes that start together, and its own files stay", async () => {
  const [machine, folder] = await machineWithEarlier();
  const before = await contentOf(folder);
  const [first, ...others] = await Promise.all([listed(machine), listed(machine), listed(machine)]);
  expect(first).toMatchObject({
    name: "old",
    hash: double.manifest.hash,
    capabilities: double.manifest.capabilities.filter((part) => part !== "layout"),
    traits: { attention: "paged", keepsKernels: true, lazyTensors: true },
  });
  for (const other of others) expect(other.folder).toBe(first.folder);
  expect(await contentOf(folder)).toEqual([expect.stringMatching(/^bridge-\w{32}$/), ...before]);
  expect((await listed(machine)).stderr).toBe("");
  await expectServing(machine);
});

test("one of upstream's unpatched libraries still sees images and drafts with a model, with no compiler", async () => {
  const [machine, folder] = await machineWithEarlier();
  const peer = await buildPeer();
  for (const name of readdirSync(peer).filter((each) => /^lib(ggml(?!-vulkan)|llama\.|llama-common|mtmd)/.test(each))) {
    // Two of them have longer names, such as libllama.vulkan.v0.9.0.so, by which the others ask for them.
    for (const copy of [name, name.replace(/\..*/, ".so")]) copyFileSync(join(peer, name), join(folder, copy));
  }
  expect((await listed(machine)).traits).toMatchObject({ attention: "rows", readsStamp: false, stopsHead: false });
  const flags = ["-m", await syntheticModel("sliding"), "--mmproj", await syntheticModel("sliding-projector")];
  const drafting = ["--model-draft", await syntheticModel("sliding"), "--draft-fixed", "3"];
  const place = ["--runtime", "old", "--device", "cpu", "-c", "1024"];
  await using server = await machine.serve([...flags, ...drafting, ...place], NO_COMPILER);
  const content = [{ type: "image_url", image_url: { url: dataUrl(disc("red")) } }];
  const request = { messages: [{ role: "user", content }], max_tokens: 12, temperature: 0, ignore_eos: true };
  const { usage, timings } = await server.json("/v1/chat/completions", request);
  expect(usage.completion_tokens).toBe(12);
  expect(timings.draft_n).toBeGreaterThan(0);
});

test("an archive that an earlier release packed is added with today's bridge", async () => {
  const [, folder] = await machineWithEarlier();
  const archive = join(scratchFolder(), "old.tar.gz");
  await run(["tar", "-I", "gzip -1", "-cf", archive, "-C", folder, ...readdirSync(folder)]);
  const machine = await machineWith();
  const { stderr, code } = await machine.run(["runtime", "add", "old", archive], NO_COMPILER);
  expect(code, stderr).toBe(0);
  const added = await listed(machine);
  expect(added).toMatchObject({ folder: folderOf(machine, "old"), stderr: "" });
  expect(added.capabilities).toContainValues(["draft", "vision", "memory"]);
  await expectServing(machine);
});

test("a runtime of today's format is migrated too when the bridge has changed", async () => {
  const [machine, folder] = await machineWithCopy();
  writeFileSync(join(folder, "libengine-core.so"), "another bridge");
  writeFileSync(join(folder, "runtime.json"), JSON.stringify({ ...double.manifest, bridge: "another" }));
  expect((await listed(machine)).traits).toEqual(double.manifest.traits);
  await expectServing(machine);
});

test("a migration that fails changes nothing, says why, and leaves the other runtimes serving", async () => {
  const [machine, folder] = await machineWithEarlier();
  writeFileSync(join(folder, "libllama.so"), "damaged");
  const before = await contentOf(folder);
  const { stderr, code } = await machine.run(["route", "-m", await syntheticModel("dense")]);
  expect(stderr).toMatch(/the runtime old is left out: it cannot be given the bridge .*does not load.*is unchanged/);
  expect(code).toBe(0);
  expect(await contentOf(folder)).toEqual(before);
});

test("the headers that a runtime keeps of its source tree are all that a later bridge includes", async () => {
  const folder = scratchFolder();
  await keepHeaders(headersIn(await pristineSource()), folder);
  await using headers = await openHeaders(folder);
  const includes = [projectPath("ffi"), ...(headers?.core ?? []), ...(headers?.optional ?? [])];
  const sources = new Bun.Glob(`{core,${Object.keys(OPTIONAL_PARTS)}}/*.cpp`).scanSync(projectPath("ffi"));
  const read = await run(["c++", "-std=c++17", "-MM", ...includes.map((each) => `-I${each}`), ...sources], includes[0]);
  for (const header of ["speculative.h", "llama-ext.h", "mtmd.h", "stb_image.h"]) expect(read).toContain(header);
});

const canMount = await run(["unshare", "--map-root-user", "--mount", "true"]).then(
  () => true,
  () => false,
);

test.skipIf(!canMount)("a runtime in a read-only folder is migrated into the cache folder", async () => {
  const [machine, folder] = await machineWithEarlier();
  const env = { ...machine.env, ENGINE_CACHE_DIR: scratchFolder() };
  const script = 'mount --bind -o ro "$0" "$0" && exec "$@"';
  const wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder];
  const { stdout, stderr } = await runEngine(["runtime", "list", "--json"], { env, wrapper });
  expect(JSON.parse(stdout)[1]?.folder, stderr).toStartWith(env.ENGINE_CACHE_DIR);
});
