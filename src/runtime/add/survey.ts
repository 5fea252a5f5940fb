import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { UserError } from "../../support/errors.ts";

/** What a llama.cpp build or install holds. */
export interface ForeignBuild {
  /** Each library's file, by the name under which the others ask for it. */
  libraries: Map<string, string>;
  /** The folders of the public headers, and of those that only a source tree has. */
  headers: { core: string[]; optional: string[] };
  version: string;
}

/** llama.cpp's libraries, and the two that HRX's backend is built with. */
const LIBRARY = /^(lib(?:llama|llama-common|mtmd|ggml|ggml-[\w.-]+?|hrx|loomc)\.so)(\.\d+)?$/;

/** Finds the libraries and the headers of the llama.cpp in `folder`. */
export function surveyBuild(folder: string): ForeignBuild {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw new UserError(`${folder} is not a folder`);
  const [home, ...others] = libraryFolders(folder);
  if (!home) {
    const way = "give the build or install folder of a llama.cpp configured with -DBUILD_SHARED_LIBS=ON";
    throw new UserError(`${folder} holds no libllama.so: ${way}`);
  }
  if (others.length > 0)
    throw new UserError(`${folder} holds several builds: give one of ${[home, ...others].join(", ")}`);

  const roots = [...sourceOf(dirname(home)), folder, dirname(home), dirname(dirname(home))];
  const root = roots.find((each) => existsSync(join(each, "include/llama.h")));
  if (!root) {
    const way = "keep the source tree that it was built from, or give the folder of cmake --install";
    throw new UserError(`${folder} has libraries but no include/llama.h: ${way}`);
  }
  const present = (names: string[]) => names.map((name) => join(root, name)).filter((path) => existsSync(path));
  return {
    libraries: librariesIn(home),
    headers: {
      core: present(["include", "ggml/include"]),
      optional: present(["common", "tools/mtmd", "vendor", "src"]),
    },
    version: versionOf(home),
  };
}

function libraryFolders(folder: string): string[] {
  const holdsLlama = (path: string) =>
    existsSync(path) && readdirSync(path).some((name) => name.startsWith("libllama.so"));
  const builds = readdirSync(folder)
    .filter((name) => name.startsWith("build"))
    .map((name) => join(name, "bin"));
  const own = [".", "lib", "lib64", "lib/x86_64-linux-gnu", "bin"].map((name) => join(folder, name)).find(holdsLlama);
  return own ? [own] : builds.map((name) => join(folder, name)).filter(holdsLlama);
}

// Of libX.so and libX.so.0, the second is the name that other libraries have recorded.
function librariesIn(folder: string): Map<string, string> {
  const matches = readdirSync(folder)
    .sort()
    .flatMap((name) => (LIBRARY.test(name) ? [name] : []));
  const byStem = new Map(matches.map((name) => [name.match(LIBRARY)?.[1], join(folder, name)]));
  return new Map([...byStem.values()].map((path) => [basename(path), path]));
}

function sourceOf(build: string): string[] {
  return matchIn(join(build, "CMakeCache.txt"), /^CMAKE_HOME_DIRECTORY:\w+=(.+)$/m);
}

// A build made outside git calls itself 0 or 1.
function versionOf(home: string): string {
  const configs = [join(home, "cmake/llama/llama-config.cmake"), join(home, "../llama-config.cmake")];
  const [build] = configs.flatMap((path) => matchIn(path, /set\(LLAMA_BUILD_NUMBER\s+([1-9]\d+)\)/));
  return build ? `b${build}` : "unknown";
}

function matchIn(path: string, pattern: RegExp): string[] {
  return existsSync(path) ? (readFileSync(path, "utf8").match(pattern)?.slice(1) ?? []) : [];
}
