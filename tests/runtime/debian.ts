// Debian's real ROCm build of llama.cpp. It is in the unstable suite, so it is unpacked and never installed.
import { chmodSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../scripts/build/shell.ts";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { ENGINE, scratchFolder, TEST_CACHE } from "../support/engine.ts";

const PACKAGES = ["libggml0-backend-hip", "libllama-dev", "libggml-dev"];
const SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian sid main";

/** The packages and all that they need, as a root folder. ROCm's kernels are left out, since they need a GPU. */
export function debianRoot(): Promise<string> {
  return ensureFolder(join(TEST_CACHE, "debian-sid"), async (root) => {
    const apt = scratchFolder();
    for (const folder of ["lists/partial", "archives/partial"]) mkdirSync(join(apt, folder), { recursive: true });
    writeFileSync(join(apt, "status"), "");
    writeFileSync(join(apt, "sid.list"), SOURCE);
    const settings = {
      "Etc::sourcelist": `${apt}/sid.list`,
      "Etc::sourceparts": "-",
      State: apt,
      "State::status": `${apt}/status`,
      Cache: apt,
    };
    const command = ["apt-get", "-qq", ...Object.entries(settings).map(([name, value]) => `-oDir::${name}=${value}`)];
    await run([...command, "update"]);
    await run([...command, "install", "--download-only", "--no-install-recommends", ...PACKAGES]);
    const unpack = 'dpkg-deb --fsys-tarfile "$1" | tar -x -C "$2" --exclude="*/rocblas/*" --exclude=./usr/share';
    for (const name of readdirSync(join(apt, "archives")).filter((each) => each.endsWith(".deb"))) {
      await run(["sh", "-c", unpack, "sh", join(apt, "archives", name), root]);
    }
    rmSync(apt, { recursive: true });
  });
}

/** A program that runs the engine with that root's C library, which its libraries need, in a namespace of its own. */
export function engineIn(root: string): string {
  const libraries = join(root, "usr/lib/x86_64-linux-gnu");
  const path = join(scratchFolder(), "engine");
  const inside = `mount --bind "$0/ld-linux-x86-64.so.2" /lib64/ld-linux-x86-64.so.2 && LD_LIBRARY_PATH="$0" exec "$@"`;
  writeFileSync(
    path,
    `#!/bin/sh\nexec unshare --map-root-user --mount sh -c '${inside}' '${libraries}' '${ENGINE}' "$@"\n`,
  );
  chmodSync(path, 0o755);
  return path;
}
