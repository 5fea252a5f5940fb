import { cp, readdir } from "node:fs/promises";
import { join } from "node:path";
import project from "../../package.json";
import pins from "../../third_party/llama.cpp.json";
import { projectPath } from "../build/layout.ts";
import { buildRuntime } from "../build/runtime.ts";
import { run } from "../build/shell.ts";
import { gatherLicences } from "./licences.ts";
import { describeRequirements, requirementsOf } from "./requirements.ts";

export const RELEASE_NAME = `${project.name}-${project.version}-linux-x64`;

/** Lays out the download around a default build's executable, and returns its release notes. */
export async function stageRelease(folder: string, executable: string): Promise<string> {
  const engine = join(folder, "engine");
  await cp(executable, engine);
  for (const name of ["LICENSE", "NOTICE", "docs"])
    await cp(projectPath(name), join(folder, name), { recursive: true });
  await cp(projectPath("config/systemd"), join(folder, "systemd"), { recursive: true });
  for (const [path, text] of await gatherLicences()) await Bun.write(join(folder, "licenses", path), text);
  for (const [shell, name] of Object.entries({ bash: "engine.bash", zsh: "_engine" })) {
    const completion = await run(["env", "-u", "ZSH_NAME", `SHELL=${shell}`, engine, "completion"]);
    await Bun.write(join(folder, "completions", name), completion);
  }

  const runtime = await buildRuntime({ vulkan: true });
  const libraries = (await readdir(runtime)).filter((name) => name.endsWith(".so")).map((name) => join(runtime, name));
  const notes = [
    `${project.name} ${project.version}, with llama.cpp ${pins.version} and Bun ${Bun.version}. It needs:`,
    describeRequirements(await requirementsOf([engine, ...libraries])),
    "To install it, see docs/install.md. The download for Windows has run under Wine, and not on Windows: see docs/windows.md.\n",
  ].join("\n\n");
  await Bun.write(join(folder, "RELEASE.md"), notes);
  return notes;
}
