import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { UsageError, UserError } from "../../common/support/errors.ts";
import { userPath } from "../../common/support/paths.ts";
import type { BuildSource } from "./from-build.ts";

/** Where Lemonade installs each backend, under its cache's `bin`. */
const INSTALLS: Record<string, string> = { hrx: "llamacpp-hrx/*", rocm: "llamacpp/rocm*" };

/** The newest build of this name that Lemonade has downloaded, for a user or as a service. */
export function lemonadeBuild(name: string, environment = process.env): BuildSource {
  const pattern = Object.hasOwn(INSTALLS, name) && INSTALLS[name];
  if (!pattern) throw new UsageError(`give the build to add, as in engine runtime add ${name} FOLDER`);
  const { LEMONADE_CACHE_DIR, XDG_CACHE_HOME } = environment;
  const usual = [XDG_CACHE_HOME || "~/.cache", "/var/cache"].map((root) => join(root, "lemonade"));
  const caches = (LEMONADE_CACHE_DIR ? [LEMONADE_CACHE_DIR] : usual).map((cache) => join(userPath(cache), "bin"));
  for (const bin of caches.filter(existsSync)) {
    const [folder] = newestFirst(bin, pattern);
    // The nightly ROCm build and HRX bring their libraries along.
    if (folder) return { folder, libraryPath: name === "rocm" && !folder.endsWith("nightly") ? rocmFolders(bin) : [] };
  }
  const way = `install that backend in Lemonade, or give an archive, folder or URL after ${name}`;
  throw new UserError(`Lemonade has no ${name} build in ${caches.join(" or ")}: ${way}`);
}

/** The folders of ROCm's own libraries. Lemonade installs them from Python wheels if it can, and else from a tarball. */
function rocmFolders(bin: string): string[] {
  const fromWheels = newestFirst(bin, "therock-wheels/*").map((install) => {
    const list = join(install, "runtime_paths.txt");
    const folders = existsSync(list) ? readFileSync(list, "utf8").split(/\r?\n/).filter(Boolean) : [];
    // Earlier installs did not list the folder of libomp, which is `lib` on Linux and `bin` on Windows.
    return folders.flatMap((folder) => [folder, join(folder, "llvm/lib"), join(folder, "llvm/bin")]);
  });
  const fromTarballs = newestFirst(bin, "therock/*").map((install) =>
    ["lib", "bin", "lib/llvm/lib", "lib/llvm/bin"].map((folder) => join(install, folder)),
  );
  const installs = [...fromWheels, ...fromTarballs].map((folders) => [...new Set(folders)].filter(existsSync));
  return installs.find((folders) => folders.length > 0) ?? [];
}

function newestFirst(cwd: string, pattern: string): string[] {
  const paths = [...new Bun.Glob(pattern).scanSync({ cwd, absolute: true, onlyFiles: false })];
  return paths.filter((path) => statSync(path).isDirectory()).sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs);
}
