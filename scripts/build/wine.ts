import { MINGW_COMPILER } from "./platform.ts";

/** Debian's `wine` warns at each start where there is no 32-bit half, so its 64-bit program comes first. */
export const WINE = ["/usr/lib/wine/wine64", "wine64", "wine"].map((name) => Bun.which(name)).find(Boolean);

/** What this machine lacks to build and test for Windows, if anything. */
export const WINDOWS_LACK = Object.entries({ "g++-mingw-w64-x86-64-posix": MINGW_COMPILER, wine64: WINE })
  .flatMap(([name, program]) => (program ? [] : name))
  .join(" and ");
