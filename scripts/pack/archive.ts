import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { writeAtomically } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { run } from "../build/shell.ts";

export interface Member {
  path: string;
  bytes: Buffer;
  executable?: boolean;
}

/** Two empty records end a tar file. */
const TAR_END = 1024;
const XZ = ["xz", "--x86", "--lzma2=preset=6,dict=64MiB"];

/**
 * Writes a .tar.xz with everything under `root`. Streams of xz can follow each other, so each of the `lasting` groups
 * is compressed once and kept in `cache`, and only the `changing` members cost time again.
 */
export async function writeArchive(
  path: string,
  { root, lasting, changing, cache }: { root: string; lasting: Member[][]; changing: Member[]; cache: string },
): Promise<void> {
  const streams: Uint8Array[] = [];
  for (const group of lasting) {
    const key = contentKey(root, ...XZ, ...group.flatMap((each) => [each.path, `${each.executable}`, each.bytes]));
    const kept = join(cache, `${key}.xz`);
    if (!existsSync(kept)) {
      const stream = await compress(root, group, false);
      await writeAtomically(kept, (temporary) => writeFile(temporary, stream));
    }
    streams.push(await Bun.file(kept).bytes());
  }
  streams.push(await compress(root, changing, true));
  await writeAtomically(path, (temporary) => writeFile(temporary, streams));
}

async function compress(root: string, members: Member[], last: boolean): Promise<Uint8Array> {
  const folder = await mkdtemp(join(tmpdir(), "engine-pack-"));
  try {
    for (const { path, bytes, executable } of members) {
      await mkdir(dirname(join(folder, root, path)), { recursive: true });
      await writeFile(join(folder, root, path), bytes, { mode: executable ? 0o755 : 0o644 });
    }
    const names = members.map(({ path }) => join(root, path));
    await run(["tar", "--blocking-factor=1", "--owner=0", "--group=0", "-cf", "part.tar", ...names], folder);
    if (!last) await run(["truncate", `--size=-${TAR_END}`, "part.tar"], folder);
    await run([...XZ, "part.tar"], folder);
    return await Bun.file(join(folder, "part.tar.xz")).bytes();
  } finally {
    await rm(folder, { recursive: true });
  }
}
