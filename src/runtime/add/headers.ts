// A runtime keeps a copy of its llama.cpp's headers, so that a later release can make it a bridge without its source.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { untar } from "../embedded.ts";

export const HEADERS_FILE = "headers.tar.gz";

/** The folders of llama.cpp's public headers, and of those that only a source tree has. Either list may be empty. */
export interface Headers {
  core: string[];
  optional: string[];
}

/** Stores a copy of the headers in a runtime's folder. */
export async function keepHeaders({ core, optional }: Headers, folder: string): Promise<void> {
  const files: Record<string, Buffer> = {};
  const take = (from: string, pattern: string, to: string) => {
    for (const path of new Bun.Glob(pattern).scanSync({ cwd: from, followSymlinks: true })) {
      files[`${to}/${path.replaceAll("\\", "/")}`] = readFileSync(join(from, path));
    }
  };
  // An install under /usr shares its `include` and `src` with every other package.
  for (const from of core) take(from, "{llama,ggml,gguf,mtmd}*.h", "core");
  for (const from of optional) take(from, basename(from) === "src" ? "*.h" : "**/*.{h,hpp}", basename(from));
  await Bun.write(join(folder, HEADERS_FILE), await new Bun.Archive(files, { compress: "gzip" }).bytes());
}

/** The headers that a runtime has kept, if any, unpacked until they are disposed of. */
export async function openHeaders(folder: string): Promise<(Headers & AsyncDisposable) | undefined> {
  if (!existsSync(join(folder, HEADERS_FILE))) return undefined;
  const root = await mkdtemp(join(tmpdir(), "engine-headers-"));
  const remove = () => rm(root, { recursive: true, force: true });
  await untar(join(folder, HEADERS_FILE), root).catch(async (error) => {
    await remove();
    throw error;
  });
  const optional = readdirSync(root).filter((name) => name !== "core");
  return {
    core: [join(root, "core")],
    optional: optional.sort().map((name) => join(root, name)),
    [Symbol.asyncDispose]: remove,
  };
}
