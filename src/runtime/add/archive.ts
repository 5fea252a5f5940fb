import { join } from "node:path";
import { writeAtomically } from "../../support/atomic.ts";
import { messageOf, UserError } from "../../support/errors.ts";
import type { Runtime } from "../manifest.ts";

/** Writes a runtime as a gzipped tar file, which needs no compiler to install. */
export async function packRuntime({ folder, manifest }: Runtime, path: string): Promise<void> {
  const names = ["runtime.json", ...manifest.libraries.map(({ name }) => name)];
  const files = await Promise.all(names.map(async (name) => [name, await Bun.file(join(folder, name)).bytes()]));
  const archive = new Bun.Archive(Object.fromEntries(files), { compress: "gzip" });
  await writeAtomically(path, async (temporary) => Bun.write(temporary, await archive.bytes()));
}

/** Takes an archive's plain files, and none that lies in a folder. */
export async function unpackRuntime(path: string, folder: string): Promise<void> {
  const files = await new Bun.Archive(await Bun.file(path).bytes()).files().catch((error) => {
    throw new UserError(`${path} is not a folder, nor an archive of engine runtime pack (${messageOf(error)})`);
  });
  for (const [entry, file] of files) {
    const name = entry.match(/^(?:\.\/)?(\w[\w.+-]*)$/)?.[1];
    if (name) await Bun.write(join(folder, name), file);
  }
}
