import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shlex";
import { WINDOWS_EXECUTABLE } from "../../scripts/build/executable.ts";
import { MINGW_COMPILER } from "../../scripts/build/platform.ts";
import { run } from "../../scripts/build/shell.ts";
import { WINDOWS_LACK, WINE } from "../../scripts/build/wine.ts";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { type Launch, scratchFolder, TEST_CACHE } from "../support/engine.ts";

export const NO_WINE = Boolean(WINDOWS_LACK) || !existsSync(WINDOWS_EXECUTABLE);
if (NO_WINE) {
  const way = WINDOWS_LACK ? `install ${WINDOWS_LACK}` : "run npm run build -- --windows";
  console.warn(`The tests of engine.exe are skipped: ${way}.`);
}

const QUIET = { WINEDEBUG: "-all", LC_ALL: "C.UTF-8", WINEDLLOVERRIDES: "mscoree,mshtml=" };

/** A path of this machine as programs under Wine spell it. */
export function onDrive(path: string): string {
  return `Z:${path.replaceAll("/", "\\")}`;
}

/** The programs of one prefix share the display that the first of them had. */
async function prefix(name: string): Promise<string> {
  const source = join(import.meta.dir, "missing-calls-double.c");
  const key = contentKey(await run([WINE, "--version"]), await Bun.file(source).text());
  return ensureFolder(join(TEST_CACHE, `wine-${name}-${key}`), async (folder) => {
    const wine = ["env", ...Object.entries({ ...QUIET, WINEPREFIX: folder }).map((entry) => entry.join("=")), WINE];
    await run([...wine, "winecfg", "-v", "win10"]);
    const library = join(folder, "drive_c/windows/system32/bcryptprimitives.dll");
    if (!existsSync(library)) await run([MINGW_COMPILER, "-shared", "-x", "c", source, "-o", library, "-lntdll"]);
  });
}

/** A Windows account of its own, in a folder whose name has a space and letters of three scripts. */
export async function account(variables: Record<string, string> = {}, prefixName = "plain") {
  const home = join(scratchFolder(), "Zoë Ψ 中文");
  mkdirSync(home);
  const executable = join(home, "engine");
  await Bun.write(executable, `#!/bin/sh\nexec ${quote(WINE)} ${quote(WINDOWS_EXECUTABLE)} "$@"\n`);
  chmodSync(executable, 0o755);
  const folders = { ENGINE_CACHE_DIR: onDrive(join(home, "cache")), ENGINE_DATA_DIR: onDrive(join(home, "data")) };
  const env = {
    ...QUIET,
    WINEPREFIX: await prefix(prefixName),
    ...folders,
    HF_HUB_CACHE: onDrive(join(home, "hub")),
    ...variables,
  };
  const launch: Launch = { executable, env };

  /** The account's processes that have `word` in their command lines. Wine gives them no parent here. */
  function processes(word: string): number[] {
    return readdirSync("/proc")
      .map(Number)
      .filter((pid) => {
        try {
          const [line, environment] = ["cmdline", "environ"].map((name) =>
            readFileSync(`/proc/${pid}/${name}`, "utf8"),
          );
          return line.includes(word) && environment.includes(folders.ENGINE_CACHE_DIR);
        } catch {
          return false;
        }
      });
  }
  return { home, launch, processes };
}
