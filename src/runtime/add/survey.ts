import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import type { Headers } from "./headers.ts";

/** What a llama.cpp build or install holds. */
export interface ForeignBuild {
  /** The folder of `libllama.so` or `llama.dll`. */
  home: string;
  forWindows: boolean;
  /** Each library's file, by the name under which the others ask for it. */
  libraries: Map<string, string>;
  headers: Headers;
  /** The source tree or install that its own headers are in, if it has any. */
  source?: string;
  version: string;
}

export const UNKNOWN_VERSION = "unknown";

/** llama.cpp's libraries, and the two that HRX's backend is built with. */
const LIBRARY = /^(lib(?:llama|llama-common|mtmd|ggml|ggml-[\w.-]+?|hrx|loomc)\.so)(\.\d+)?$/;

/** Finds the libraries and the headers of the llama.cpp in `folder`. `headers` is a separate folder to take the headers from. */
export function surveyBuild(folder: string, headers?: string): ForeignBuild {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw new UserError(`${folder} is not a folder`);
  const [home, ...others] = libraryFolders(folder);
  if (!home) {
    const way = "give the build or install folder of a llama.cpp configured with -DBUILD_SHARED_LIBS=ON";
    throw new UserError(`${folder} holds no libllama.so: ${way}`);
  }
  if (others.length > 0)
    throw new UserError(`${folder} holds several builds: give one of ${[home, ...others].join(", ")}`);

  const roots = headers
    ? [headers, dirname(headers)]
    : [...sourceOf(dirname(home)), folder, home, dirname(home), dirname(dirname(home))];
  const root = roots.find((each) => existsSync(join(each, "include/llama.h")));
  if (headers && !root)
    throw new UserError(`${headers} has no include/llama.h: give --headers llama.cpp's source tree`);
  const { core = [], optional = [] } = root ? headersIn(root) : {};
  // Debian keeps the backends in a folder of their own.
  const backends = [...new Bun.Glob("ggml/backends*").scanSync({ cwd: home, absolute: true, onlyFiles: false })];
  return {
    home,
    forWindows: existsSync(join(home, "llama.dll")),
    libraries: new Map([home, ...backends].flatMap((each) => [...librariesIn(each)])),
    // Separate headers may be of a nearby version. That is close enough for the C functions, but not for the C++.
    headers: { core, optional: headers ? [] : optional },
    source: headers ? undefined : root,
    version: versionOf(home),
  };
}

/** The folders of headers in a source tree or an install. */
export function headersIn(root: string): Headers {
  const present = (names: string[]) => names.map((name) => join(root, name)).filter(existsSync);
  return { core: present(["include", "ggml/include"]), optional: present(["common", "tools/mtmd", "vendor", "src"]) };
}

function libraryFolders(folder: string): string[] {
  const isFolder = (path: string) => statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const holdsLlama = (path: string) =>
    isFolder(path) && readdirSync(path).some((name) => /^(libllama\.so|llama\.dll$)/.test(name));
  const inside = readdirSync(folder)
    .map((name) => join(folder, name))
    .filter(isFolder);
  const own = [".", "lib", "lib64", "lib/x86_64-linux-gnu", "bin"].map((name) => join(folder, name)).find(holdsLlama);
  const builds = inside.filter((path) => basename(path).startsWith("build")).map((path) => join(path, "bin"));
  const found = own ? [own] : builds.filter(holdsLlama);
  // An archive often wraps its whole content in one folder.
  const [only, second] = inside;
  return found.length === 0 && only && !second ? libraryFolders(only) : found;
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
  // The library's full name ends in 0.0.BUILD, or in the version since llama.cpp has had one.
  const [, numbered, version] =
    /^libllama\.so\.(?:0\.0\.([1-9]\d+)|(?!0\.0\.)(\d+\.\d+\.\d+))$/m.exec(readdirSync(home).join("\n")) ?? [];
  if (build ?? numbered) return `b${build ?? numbered}`;
  return version ? `v${version}` : UNKNOWN_VERSION;
}

function matchIn(path: string, pattern: RegExp): string[] {
  return existsSync(path) ? (readFileSync(path, "utf8").match(pattern)?.slice(1) ?? []) : [];
}
