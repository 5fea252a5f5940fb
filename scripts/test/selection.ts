import { readFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { projectPath } from "../build/layout.ts";

/** The tests of `npm run test:installs`. They run only when an argument names them. */
export const INSTALL_TESTS = [
  "tests/windows/**",
  "tests/e2e/install.test.ts",
  "tests/runtime/{foreign,debian}.test.ts",
  "tests/scripts/{pack,patches,release,shader-compiler}.test.ts",
];

/** The modules through which a test reaches the executable, the native libraries or llama.cpp's tools. */
const NATIVE_MODULES = [
  "tests/support/engine.ts",
  "scripts/build/runtime.ts",
  "scripts/build/peer.ts",
  "src/runtime/embedded.ts",
];

/** The test files that these arguments of `bun test` name by a part of their path. None means the whole suite. */
export function namedFiles(args: string[]): string[] {
  // A word after a flag may be that flag's value, so it does not show that the run is limited to some files.
  const isFlag = (arg = "") => arg.startsWith("-");
  if (args.every((arg, index) => isFlag(arg) || args[index - 1]?.match(/^-[^=]*$/))) return [];
  const parts = args.filter((arg) => !isFlag(arg)).map((arg) => relative(projectPath(), projectPath(arg)));
  const files = [...new Bun.Glob("tests/**/*.test.ts").scanSync(projectPath())];
  return files.filter((file) => parts.some((part) => file.includes(part)));
}

/** Whether any of these test files imports something that needs the native build, directly or not. */
export function needsBuild(files: string[]): boolean {
  const transpiler = new Bun.Transpiler({ loader: "ts" });
  const reached = new Set(files.map((file) => projectPath(file)));
  // A set's loop also visits what is added to the set meanwhile.
  for (const file of reached) {
    for (const { path } of transpiler.scanImports(readFileSync(file))) {
      if (/^\..*\.ts$/.test(path)) reached.add(resolve(dirname(file), path));
    }
  }
  return NATIVE_MODULES.some((module) => reached.has(projectPath(module)));
}
