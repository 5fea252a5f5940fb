import { createWriteStream, openAsBlob } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join, resolve, sep } from "node:path";
import { Writable } from "node:stream";
import { writeAtomically } from "../../support/atomic.ts";
import { isSystemError, messageOf, UserError } from "../../support/errors.ts";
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

/** Unpacks a zip file, one entry at a time, since ROCm's hold gigabytes. */
export async function unzip(path: string, folder: string): Promise<void> {
  const { BlobReader, ZipReader } = await import("@zip.js/zip.js");
  try {
    for (const entry of await new ZipReader(new BlobReader(await openAsBlob(path)), {
      useWebWorkers: false,
    }).getEntries()) {
      const target = resolve(folder, entry.filename);
      if (entry.directory) continue;
      if (!target.startsWith(folder + sep)) throw new Error(`it would write outside its folder, to ${entry.filename}`);
      await mkdir(dirname(target), { recursive: true });
      await entry.getData(Writable.toWeb(createWriteStream(target)), { checkSignature: true });
    }
  } catch (error) {
    throw isSystemError(error) ? error : new UserError(`${path} cannot be unpacked: ${messageOf(error)}`);
  }
}
