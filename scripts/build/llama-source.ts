import { existsSync } from "node:fs";
import { join } from "node:path";
import { ensureFolder } from "../../src/support/atomic.ts";
import { messageOf, UserError } from "../../src/support/errors.ts";
import { contentKey, fileSha256 } from "../../src/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { buildCachePath, projectPath } from "./layout.ts";
import { run } from "./shell.ts";
import { type Pin, unpackPinned } from "./tarball.ts";

export interface Patch {
  name: string;
  sha256: string;
  /** The source files that it changes. */
  files: string[];
}

/** Our patches, in the order in which they apply. */
export async function readPatches(): Promise<Patch[]> {
  const folder = projectPath("third_party/patches");
  const names = existsSync(folder) ? [...new Bun.Glob("*.patch").scanSync(folder)].sort() : [];
  return Promise.all(
    names.map(async (name) => {
      const text = await Bun.file(join(folder, name)).text();
      const files = [...text.matchAll(/^diff --git a\/\S+ b\/(\S+)$/gm)].flatMap((match) => match.slice(1));
      return { name, sha256: await fileSha256(join(folder, name)), files };
    }),
  );
}

/** An unpatched checkout of the pinned source, to read from. It holds real vocabularies and chat templates. */
export function pristineSource(pin: Pin = pins.source): Promise<string> {
  return ensureFolder(buildCachePath(`source-${contentKey(pin.integrity)}`), async (staging) => {
    await run(["git", "clone", "--quiet", await unpackPinned(pin, "llama/gitRelease.bundle"), staging]);
  });
}

/** Brings the checkout at `folder` to the pin plus `patches`. Other files keep their times, so a rebuild is short. */
export async function checkOutPatched(folder: string, patches: Patch[], pin: Pin = pins.source): Promise<void> {
  const pristine = await pristineSource(pin);
  await ensureFolder(folder, (staging) => run(["git", "clone", "--quiet", pristine, staging]));
  await run(["git", "reset", "--quiet", "--hard"], folder);
  for (const { name } of patches) {
    await run(["git", "apply", "--index", projectPath("third_party/patches", name)], folder).catch((error) => {
      throw new UserError(`the patch ${name} does not apply to ${pin.package}: ${messageOf(error)}`);
    });
  }
  await Bun.write(join(folder, "package.json"), Bun.file(projectPath("ffi/package.json")));
}
