import { join } from "node:path";
import { run } from "./shell.ts";

/** A system to build for, from Linux. */
export interface Platform {
  name: "linux" | "windows";
  /** CMake options, which override those of each build. */
  options: Record<string, string>;
  /** The file of the library that CMake calls `target`. */
  library(target: string): string;
  /** Copies in the libraries that the compiler's code needs and the system lacks. */
  addCompilersLibraries?(folder: string): Promise<void>;
}

export const LINUX: Platform = { name: "linux", options: {}, library: (target) => `lib${target}.so` };

/** The MinGW compiler. Debian calls the one that supports C++ threads `g++-posix`, and other systems call it `g++`. */
export const MINGW_COMPILER = ["g++-posix", "g++"].map((name) => Bun.which(`x86_64-w64-mingw32-${name}`)).find(Boolean);

// GCC cannot align the stack for AVX on Windows, and some of our objects have more sections than the plain format allows.
const MINGW_FLAGS = "-Wa,-muse-unaligned-vector-move,-mbig-obj -D_WIN32_WINNT=0x0A00";

export const WINDOWS: Platform = {
  name: "windows",
  options: {
    CMAKE_SYSTEM_NAME: "Windows",
    CMAKE_SYSTEM_PROCESSOR: "x86_64",
    CMAKE_C_COMPILER: `${MINGW_COMPILER}`.replace("g++", "gcc"),
    CMAKE_CXX_COMPILER: `${MINGW_COMPILER}`,
    CMAKE_C_FLAGS: MINGW_FLAGS,
    CMAKE_CXX_FLAGS: MINGW_FLAGS,
    CMAKE_SHARED_LINKER_FLAGS: "-s",
    CMAKE_MODULE_LINKER_FLAGS: "-s",
  },
  library: (target) => `${target}.dll`,
  async addCompilersLibraries(folder) {
    for (const name of ["libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll"]) {
      const path = (await run([`${MINGW_COMPILER}`, `-print-file-name=${name}`])).trim();
      await run(["x86_64-w64-mingw32-strip", path, "-o", join(folder, name)]);
    }
  },
};
