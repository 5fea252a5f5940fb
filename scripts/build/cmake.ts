import { availableParallelism } from "node:os";
import { join } from "node:path";
import { UserError } from "../../src/common/support/errors.ts";
import { run } from "./shell.ts";

export interface CmakeProject {
  label: string;
  /** Must hold a `package.json` with `binary.napi_versions`, or cmake-js downloads Node's headers. */
  source: string;
  output: string;
  options: Record<string, string>;
  target: string;
}

/** Configures and builds with cmake-js, showing progress. Returns the folder that holds the libraries. */
export async function buildWithCmake(project: CmakeProject): Promise<string> {
  const cmakeJs = ["node", Bun.resolveSync("cmake-js/bin/cmake-js", import.meta.dir)];
  const folders = ["--directory", project.source, "--out", project.output];
  // Windows counts its libraries as programs, which cmake-js puts elsewhere.
  const given = { CMAKE_RUNTIME_OUTPUT_DIRECTORY: join(project.output, "Release"), ...project.options };
  const options = Object.entries(given).map(([name, value]) => `--CD${name}=${value}`);
  await run([...cmakeJs, "configure", ...folders, ...options]);
  const work = ["--target", project.target, "--parallel", `${availableParallelism()}`];
  await runWithProgress(`${project.label} (${project.target})`, [...cmakeJs, "build", ...folders, ...work]);
  return join(project.output, "Release");
}

async function runWithProgress(label: string, command: string[]): Promise<void> {
  const child = Bun.spawn(command, { stdout: "pipe", stderr: "pipe" });
  const errors = child.stderr.text();
  let output = "";
  let shownAt = Number.NEGATIVE_INFINITY;
  for await (const text of child.stdout.pipeThrough(new TextDecoderStream())) {
    output += text;
    const progress = text.match(/^\[ *(\d+\/\d+|\d+%)\]/m)?.[1];
    if (progress === undefined || performance.now() - shownAt < 10_000) continue;
    shownAt = performance.now();
    console.error(`Building ${label}: ${progress}`);
  }
  if ((await child.exited) !== 0) throw new UserError(`building ${label} failed:\n${output}${await errors}`);
}
