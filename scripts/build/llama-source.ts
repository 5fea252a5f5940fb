import { existsSync } from "node:fs";
import { join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { messageOf, UserError } from "../../src/common/support/errors.ts";
import { contentKey, fileSha256 } from "../../src/common/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { buildCachePath, projectPath } from "./layout.ts";
import { run } from "./shell.ts";
import { type Pin, unpackPinned } from "./tarball.ts";

export const VULKAN_SOURCE = "ggml/src/ggml-vulkan/";
export const CPU_SOURCE = "ggml/src/ggml-cpu/";

/** What a patch does to one source file. */
export interface Change {
  file: string;
  diff: string;
}

export interface Patch {
  name: string;
  sha256: string;
  changes: Change[];
}

/** Our patches, in the order in which they apply. */
export async function readPatches(): Promise<Patch[]> {
  const folder = projectPath("third_party/patches");
  const names = existsSync(folder) ? [...new Bun.Glob("*.patch").scanSync(folder)].sort() : [];
  return Promise.all(
    names.map(async (name) => {
      const text = await Bun.file(join(folder, name)).text();
      const changes = text.split(/^(?=diff --git )/m).flatMap((diff) => {
        const file = diff.match(/^diff --git a\/\S+ b\/(\S+)/)?.[1];
        return file ? { file, diff } : [];
      });
      return { name, sha256: await fileSha256(join(folder, name)), changes };
    }),
  );
}

/** The changes that count for the backend in `folder`: to itself, and to the headers of ggml that it can include. */
export function backendChanges(folder: string, changes: Change[]): Change[] {
  return changes.filter(({ file }) => file.startsWith(folder) || /^ggml\/(src|include)\/[^/]+\.h$/.test(file));
}

/** The folder of the pinned release's prebuilt libraries. */
export function prebuiltFolder(pin: Pin = pins.backends): Promise<string> {
  return unpackPinned(pin, "bins/linux-x64-vulkan");
}

/** An unpatched checkout of the pinned source, to read from. It holds real vocabularies and chat templates. */
export function pristineSource(pin: Pin = pins.source): Promise<string> {
  return ensureFolder(buildCachePath(`source-${contentKey(pin.integrity)}`), async (staging) => {
    await run(["git", "clone", "--quiet", await unpackPinned(pin, "llama/gitRelease.bundle"), staging]);
  });
}

/** Brings the checkout at `folder` to the pin plus `patches`. Files that stay the same keep their times. */
export async function checkOutPatched(folder: string, patches: Patch[], pin: Pin = pins.source): Promise<void> {
  const pristine = await pristineSource(pin);
  await ensureFolder(folder, (staging) => run(["git", "clone", "--quiet", pristine, staging]));
  // The patches go to an index of their own, so that only the outcome is compared with the files.
  const git = ["env", "GIT_INDEX_FILE=.git/patched", "git"];
  await run([...git, "read-tree", "HEAD"], folder);
  for (const { name } of patches) {
    await run([...git, "apply", "--cached", projectPath("third_party/patches", name)], folder).catch((error) => {
      throw new UserError(`the patch ${name} does not apply to ${pin.package}: ${messageOf(error)}`);
    });
  }
  const tree = (await run([...git, "write-tree"], folder)).trim();
  await run(["git", "read-tree", "--reset", "-u", tree], folder);
  await Bun.write(join(folder, "package.json"), Bun.file(projectPath("ffi/package.json")));
}
