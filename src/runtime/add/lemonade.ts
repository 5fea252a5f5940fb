import { existsSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { UsageError, UserError } from "../../common/support/errors.ts";
import { userPath } from "../../common/support/paths.ts";
import type { BuildSource } from "./from-build.ts";

/** Where Lemonade installs each backend, under its cache's `bin`. */
const INSTALLS: Record<string, string> = { hrx: "llamacpp-hrx/*", rocm: "llamacpp/rocm*" };

/** The newest build of this name that Lemonade has downloaded, for a user or as a service. */
export function lemonadeBuild(name: string): BuildSource {
  const pattern = Object.hasOwn(INSTALLS, name) && INSTALLS[name];
  if (!pattern) throw new UsageError(`give the build to add, as in engine runtime add ${name} FOLDER`);
  const roots = [process.env.XDG_CACHE_HOME || "~/.cache", "/var/cache"];
  const caches = roots.map((root) => join(userPath(root), "lemonade/bin"));
  for (const cwd of caches.filter(existsSync)) {
    const find = (glob: string) => [...new Bun.Glob(glob).scanSync({ cwd, absolute: true, onlyFiles: false })];
    const builds = find(pattern).filter((path) => statSync(path).isDirectory());
    const [folder] = builds.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs);
    // Its stable ROCm build takes ROCm's own libraries from a download of their own.
    if (folder) return { folder, libraryPath: find("therock/**/lib/libamdhip64.so").map(dirname) };
  }
  const way = `install that backend in Lemonade, or give an archive, folder or URL after ${name}`;
  throw new UserError(`Lemonade has no ${name} build in ${caches.join(" or ")}: ${way}`);
}
