import { describe, expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { surveyBuild } from "../../src/runtime/add/survey.ts";
import { doubleRuntime, machineWith } from "../backend/double.ts";
import { greedy } from "../backend/traffic.ts";
import { scratchFolder } from "../support/scratch.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

function tree(files: Record<string, string>): string {
  const root = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(join(root, name, ".."), { recursive: true });
    writeFileSync(join(root, name), text.replace("ROOT", root));
  }
  return root;
}

test("a packed runtime installs and serves with no compiler, and can be removed", async () => {
  const archive = join(scratchFolder(), "hrx.tar.gz");
  expect((await (await machineWith("hrx")).run(["runtime", "pack", "hrx-double", archive])).code).toBe(0);

  const machine = await machineWith();
  const added = await machine.run(["runtime", "add", "amd", archive], { PATH: "" });
  expect(added.stdout).toMatch(/hrx +HRX0 +amd/);
  const listed = JSON.parse((await machine.run(["runtime", "list", "--json"])).stdout);
  expect(listed).toMatchObject([{ name: "built-in" }, { name: "amd", backends: ["cpu", "hrx", "rpc"] }]);
  await using server = await machine.serve(["-m", await syntheticModel("dense"), "--runtime", "amd", "-c", "512"]);
  expect((await greedy(server, "hello", 3)).tokens).toHaveLength(3);
  expect(server.log()).toContain("on HRX0");

  expect((await machine.run(["runtime", "remove", "amd"])).code).toBe(0);
  expect(await machine.runtimeNames()).toEqual([]);
});

describe("a failed add leaves the runtime of that name as it was", () => {
  const BUILD = { "lib/libllama.so": "", "include/llama.h": "" };

  test.each<[string, () => string, string]>([
    ["a missing folder", () => "/nonexistent", "does not exist"],
    ["a folder without libraries", () => tree({ "README.md": "" }), "-DBUILD_SHARED_LIBS=ON"],
    ["libraries without headers", () => tree({ "lib/libllama.so": "" }), "no include/llama.h"],
    ["headers that the bridge cannot use", () => tree(BUILD), "the bridge does not compile"],
    ["a file that is no archive", () => join(tree({ notes: "some text" }), "notes"), "engine runtime pack"],
  ])("%s", async (_, source, message) => {
    const machine = await machineWith("hrx");
    const { stderr, code } = await machine.run(["runtime", "add", "hrx-double", source()]);
    expect(stderr).toContain(message);
    expect(code).toBe(1);
    expect(await machine.runtimeNames()).toEqual(["hrx-double"]);
  });

  test("no compiler", async () => {
    const { stderr } = await (await machineWith()).run(["runtime", "add", "hrx", tree(BUILD)], { CXX: "no-such-c++" });
    expect(stderr).toMatch(/does not fit this llama.cpp .it has no.*no C\+\+ compiler.*engine runtime pack/);
  });
});

test.each([
  [["add", "../up", await doubleRuntime("hrx")], "cannot be named"],
  [["add", "built-in", await doubleRuntime("hrx")], "cannot be named"],
  [["remove", "built-in"], "part of this executable"],
  [["remove", ".."], "no runtime named"],
  [["pack", "hrx"], "no runtime named"],
])("engine runtime %j is refused", async (args, message) => {
  const { stderr, code } = await (await machineWith()).run(["runtime", ...args]);
  expect(stderr).toContain(message);
  expect(code).not.toBe(0);
});

test("a damaged runtime is left out with a warning, and the others serve", async () => {
  const machine = await machineWith();
  await Bun.write(join(machine.env.ENGINE_DATA_DIR, "runtimes/broken/runtime.json"), "{");
  const { stderr, code } = await machine.run(["route", "-m", await syntheticModel("dense")]);
  expect(stderr).toContain("the runtime broken is left out");
  expect(code).toBe(0);
});

test("a build is found from its source tree, its build folder or its libraries, wherever it was built", () => {
  const root = tree({
    ...{ "source/include/llama.h": "", "source/ggml/include/ggml.h": "", "source/common/common.h": "" },
    ...{
      "source/build/bin/libllama.so": "",
      "source/build/bin/libllama.so.0": "",
      "source/build/bin/libllama.so.0.1": "",
    },
    ...{ "source/build/bin/libggml-hrx.so": "", "source/build/bin/libother.so": "" },
    ...{ "out/bin/libllama.so.0": "", "out/bin/libggml-hrx.so": "" },
    "out/CMakeCache.txt": "CMAKE_HOME_DIRECTORY:INTERNAL=ROOT/source\n",
  });
  for (const folder of ["source", "source/build", "source/build/bin", "out"]) {
    const { libraries, headers } = surveyBuild(join(root, folder));
    expect([...libraries.keys()]).toEqual(["libggml-hrx.so", "libllama.so.0"]);
    expect(headers.core).toEqual([join(root, "source/include"), join(root, "source/ggml/include")]);
    expect(headers.optional).toEqual([join(root, "source/common")]);
  }
});
