import { constants, createWriteStream, existsSync, openAsBlob } from "node:fs";
import { mkdir, symlink } from "node:fs/promises";
import { dirname, join, resolve, sep } from "node:path";
import { Writable } from "node:stream";
import { writeAtomically } from "../../common/support/atomic.ts";
import { isSystemError, messageOf, UserError } from "../../common/support/errors.ts";
import { MANIFEST_FILE, type Runtime } from "../manifest.ts";
import { HEADERS_FILE } from "./headers.ts";

/** Writes a runtime as a gzipped tar file, which needs no compiler to install. */
export async function packRuntime({ folder, manifest }: Runtime, path: string): Promise<void> {
  const headers = existsSync(join(folder, HEADERS_FILE)) ? [HEADERS_FILE] : [];
  const names = [MANIFEST_FILE, ...headers, ...manifest.libraries.map(({ name }) => name)];
  const files = await Promise.all(names.map(async (name) => [name, await Bun.file(join(folder, name)).bytes()]));
  const archive = new Bun.Archive(Object.fromEntries(files), { compress: "gzip" });
  await writeAtomically(path, async (temporary) => Bun.write(temporary, await archive.bytes()));
}

/** Unpacks a zip or tar file into `folder`. */
export async function unpack(path: string, folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  if (/\.zip$/i.test(path)) return unzip(path, folder);
  const archive = new Bun.Archive(await Bun.file(path).bytes());
  try {
    if ((await archive.files([MANIFEST_FILE, `./${MANIFEST_FILE}`])).size === 0)
      return void (await archive.extract(folder));
    // A packed runtime has no folders. It is written file by file, since `extract` fails under Wine.
    for (const [entry, file] of await archive.files()) {
      const name = entry.match(/^(?:\.\/)?(\w[\w.+-]*)$/)?.[1];
      if (name) await Bun.write(join(folder, name), file);
    }
  } catch (error) {
    if (isSystemError(error)) throw error;
    throw new UserError(
      `${path} is not a folder, a zip or tar.gz file, nor an archive of engine runtime pack (${messageOf(error)})`,
    );
  }
}

/** Unpacks a zip file, one entry at a time, since ROCm's hold gigabytes. */
async function unzip(path: string, folder: string): Promise<void> {
  const { BlobReader, TextWriter, ZipReader } = await import("@zip.js/zip.js");
  try {
    for (const entry of await new ZipReader(new BlobReader(await openAsBlob(path)), {
      useWebWorkers: false,
    }).getEntries()) {
      const target = resolve(folder, entry.filename);
      if (entry.directory) continue;
      if (!target.startsWith(folder + sep)) throw new Error(`it would write outside its folder, to ${entry.filename}`);
      await mkdir(dirname(target), { recursive: true });
      if (((entry.externalFileAttributes >>> 16) & constants.S_IFMT) === constants.S_IFLNK) {
        // A library's other names are links to its neighbour, and no other link is needed.
        const neighbour = await entry.getData(new TextWriter());
        if (/^\w[\w.+-]*$/.test(neighbour)) await symlink(neighbour, target);
      } else await entry.getData(Writable.toWeb(createWriteStream(target)), { checkSignature: true });
    }
  } catch (error) {
    throw isSystemError(error) ? error : new UserError(`${path} cannot be unpacked: ${messageOf(error)}`);
  }
}
