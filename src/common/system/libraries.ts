import { readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { bySystem } from "./platform.ts";
import { kernel32, wide } from "./win32.ts";

interface Libraries {
  /** A library's file name on this system. The code and the device profiles always write `libNAME.so`. */
  fileOf(library: string): string;
  /** Makes the libraries in the same folder findable, and returns the name to pass to `dlopen`. */
  prepareLoad(path: string): string;
  /** The environment variable that makes a child look for libraries in `folders` first. */
  searchPath(folders: string[]): Record<string, string>;
  /** The paths of the libraries that this process holds. */
  loadedLibraries(): string[];
}

/** Has a library's own folder searched first, in place of the executable's. */
const ALTERED_SEARCH_PATH = 8;

export const { fileOf, prepareLoad, searchPath, loadedLibraries } = bySystem<Libraries>({
  linux: {
    fileOf: (library) => library,
    prepareLoad: (path) => path,
    searchPath: (folders) => ({ LD_LIBRARY_PATH: [...folders, process.env.LD_LIBRARY_PATH].filter(Boolean).join(":") }),
    loadedLibraries: () => [...new Set(readFileSync("/proc/self/maps", "utf8").match(/\/.*\.so(\.[\d.]+)?$/gm))],
  },
  windows: {
    fileOf: (library) => library.replace(/^lib(.*)\.so$/, "$1.dll"),
    prepareLoad(path) {
      const system = kernel32();
      // This folder is also searched for the libraries that a backend loads later by name.
      system.SetDllDirectoryW(wide(dirname(path)));
      if (system.LoadLibraryExW(wide(path), 0, ALTERED_SEARCH_PATH) !== 0n) return basename(path);
      throw new Error(
        `it or a library that it needs is missing or does not fit (Windows error ${system.GetLastError()})`,
      );
    },
    searchPath(folders) {
      // Windows ignores the case of a variable's name, so a second spelling would make two of the same variable.
      const name = Object.keys(process.env).find((each) => /^path$/i.test(each)) ?? "Path";
      return folders.length > 0 ? { [name]: [...folders, process.env[name]].filter(Boolean).join(";") } : {};
    },
    loadedLibraries() {
      const system = kernel32();
      const modules = new BigUint64Array(1024);
      system.K32EnumProcessModules(system.GetCurrentProcess(), modules, modules.byteLength, new Uint32Array(1));
      const name = Buffer.alloc(2 ** 16);
      // The first module is the executable itself.
      return [...modules.subarray(1).filter(Boolean)].map((module) =>
        name.toString("utf16le", 0, 2 * system.GetModuleFileNameW(module, name, name.length / 2)),
      );
    },
  },
});

/** The NAME in `libNAME.so`, `libNAME.so.1` or `NAME.dll`, on either system: a build may be for the other one. */
export function libraryName(file: string): string | undefined {
  const [, linux, windows] = /^(?:lib(.+?)\.so(?:\.\d+)*|(.+)\.dll)$/.exec(file) ?? [];
  return linux ?? windows;
}
