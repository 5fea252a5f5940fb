import { beforeAll, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import project from "../../package.json";
import { projectPath } from "../../scripts/build/layout.ts";
import { run } from "../../scripts/build/shell.ts";
import { requirementsOf } from "../../scripts/release/requirements.ts";
import { stageRelease } from "../../scripts/release/stage.ts";
import { ENGINE, runEngine, scratchFolder } from "../support/engine.ts";

const folder = scratchFolder();
const read = (path: string) => Bun.file(join(folder, path)).text();
beforeAll(() => stageRelease(folder, ENGINE));

test("the download holds a working executable, and says what that needs", async () => {
  expect((await runEngine(["version"], { executable: join(folder, "engine") })).stdout).toContain(project.version);
  expect(await read("RELEASE.md")).toMatch(/glibc 2\.\d+ or newer\n- libstdc\+\+ with GLIBCXX_3\.4\.\d+ /);
  expect(await read("systemd/engine.service")).toContain("ExecStart=");
});

test("every package whose code is in the executable has its licence there", async () => {
  const metafile = join(scratchFolder(), "meta.json");
  const bundle = ["build", "--target=bun", `--metafile=${metafile}`, `--outdir=${scratchFolder()}`, "src/main.ts"];
  await run([process.execPath, ...bundle], projectPath());
  const inputs = Object.keys((await Bun.file(metafile).json()).inputs);
  const embedded = new Set(
    inputs.flatMap((path) => path.match(/.*node_modules\/((?:@[^/]+\/)?[^/]+)/)?.slice(1) ?? []),
  );
  const licensed = [...new Bun.Glob("**/*").scanSync(join(folder, "licenses/npm"))];
  expect(embedded).toContain("elysia");
  expect([...embedded].filter((name) => !licensed.some((file) => file.startsWith(`${name}@`)))).toEqual([]);
});

test("so have Bun, llama.cpp and what that vendors", async () => {
  expect(await read("licenses/bun/LICENSE.md")).toContain("JavaScriptCore");
  expect(await read("licenses/llama.cpp/LICENSE")).toContain("The ggml authors");
  expect(await read("licenses/llama.cpp/tinyBLAS")).toContain("Permission is hereby granted");
  for (const name of ["stb", "miniaudio", "nlohmann", "cpp-httplib"]) {
    expect(await read(`licenses/llama.cpp/vendor/${name}`), name).toContain("Permission is hereby granted");
  }
});

test("bash completes commands and flags with the script that comes along", async () => {
  const complete = (...words: string[]) => {
    const ask = `COMP_WORDS=(engine "$@"); COMP_CWORD=$#; _engine_yargs_completions; echo "\${COMPREPLY[*]}"`;
    return run(["bash", "-c", `PATH=$PWD:$PATH; . completions/engine.bash; ${ask}`, "bash", ...words], folder);
  };
  expect(await complete("quan")).toBe("quantize\n");
  expect(await complete("serve", "--ctx")).toBe("--ctx-size\n");
  expect(readdirSync(join(folder, "completions"))).toContain("_engine");
  expect(await read("completions/_engine")).toStartWith("#compdef engine");
});

test("the oldest glibc is the newest version that any binary asks for, compared as numbers", async () => {
  const scratch = scratchFolder();
  async function library(name: string, body: string): Promise<string> {
    await Bun.write(join(scratch, `${name}.cpp`), `#include <unistd.h>\nint use(int* ends) { return ${body}; }`);
    await run(["c++", "-shared", "-fPIC", "-fno-stack-protector", "-o", `${name}.so`, `${name}.cpp`], scratch);
    return join(scratch, `${name}.so`);
  }
  // glibc added pipe2 in 2.9 and getentropy in 2.25.
  const [older, newer] = [await library("older", "pipe2(ends, 0)"), await library("newer", "getentropy(ends, 1)")];
  expect((await requirementsOf([older])).glibc).toBe("2.9");
  expect((await requirementsOf([newer, older])).glibc).toBe("2.25");
});
