import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { projectPath } from "../../scripts/build/layout.ts";
import { run } from "../../scripts/build/shell.ts";
import { writeArchive } from "../../scripts/pack/archive.ts";
import { commonMiddle, inPieces } from "../../scripts/pack/pieces.ts";
import { scratchFolder } from "../support/scratch.ts";

const member = (path: string, text: string) => ({ path, bytes: Buffer.from(text) });

test("run.sh joins the executable and both sets of libraries, and a repack compresses only what has changed", async () => {
  const [folder, cache] = [scratchFolder(), scratchFolder()];
  const shaders = member("pieces/shaders", "shaders");
  const peer = [
    member("bin/llama-batched-bench", "a tool"),
    member("bin/libllama.vulkan.v1.so", "their llama"),
    ...inPieces(member("bin/libggml-vulkan.so", "their shaders"), [shaders]),
  ];
  const read = (path: string) => readFileSync(join(folder, "pack", path), "utf8");

  for (const version of ["one", "two"]) {
    const vulkan = member("patched/libggml-vulkan.so", `# shaders ${version}\n`);
    const engine = member("engine", `#!/bin/sh\n${vulkan.bytes}echo ${version} "$1"\n`);
    const changing = [
      member("patched/libllama.so", `llama ${version}`),
      ...inPieces(vulkan, [shaders]),
      ...inPieces(engine, [peer[0], vulkan]),
    ];
    expect(Buffer.concat(changing.map(({ bytes }) => bytes)).includes("# shaders")).toBe(false);
    const script = { path: "run.sh", bytes: readFileSync(projectPath("scripts/pack/run.sh")), executable: true };
    const members = { lasting: [[shaders], peer], changing: [...changing, script] };
    await writeArchive(join(folder, "pack.tar.xz"), { root: "pack", ...members, cache });
    await run(["tar", "-xf", "pack.tar.xz"], folder);

    expect(await run([join(folder, "pack/run.sh"), "bench", "pack.tar.xz"], folder)).toBe(`${version} bench\n`);
    expect(read("engine")).toBe(`${engine.bytes}`);
    const names = ["llama-batched-bench", "libllama.vulkan.v1.so", "libggml-vulkan.so"];
    expect(names.map((name) => read(`bin/${name}`))).toEqual(["a tool", "their llama", "their shaders"]);
    expect(names.map((name) => read(`patched/${name}`))).toEqual(["a tool", `llama ${version}`, `${vulkan.bytes}`]);
    expect(readdirSync(cache)).toHaveLength(2);
  }
});

test("what two files have in common is found whole, wherever it lies in each", () => {
  const common = (one: string, other: string) => `${commonMiddle(Buffer.from(one), Buffer.from(other))}`;
  expect(common("a0123456789bc", "xyz0123456789")).toBe("0123456789");
  expect(common("0123456789", "01234-56789")).toBe("");
});
