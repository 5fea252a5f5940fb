import { existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import whisperPin from "../../third_party/whisper.cpp.json";
import { buildWithCmake } from "./cmake.ts";
import { mirror, readFiles } from "./files.ts";
import { buildCachePath, projectPath } from "./layout.ts";
import { LINUX } from "./platform.ts";
import { unpackPinned } from "./tarball.ts";
import { requireToolchain } from "./toolchain.ts";

/** The folder of the pinned whisper.cpp. */
export function whisperSource(): Promise<string> {
  return unpackPinned(whisperPin, "cpp/whisper.cpp");
}

/** The libraries of the bridge's parts, compiled against the llama.cpp build in `llama`. */
export async function buildBridge(llama: string, platform = LINUX): Promise<string[]> {
  const files = [...new Bun.Glob("**/*").scanSync(projectPath("ffi"))].sort();
  const parts = new Set(files.flatMap((file) => file.match(/^(?!shared\/)(\w+)\/.*\.cpp$/)?.slice(1) ?? []));
  const options = {
    LLAMA_LIBRARIES: join(llama, "lib"),
    WHISPER_SOURCE: await whisperSource(),
    ENGINE_SANITIZE: process.env.ENGINE_SANITIZE ? "ON" : "OFF",
    ...platform.options,
  };
  const libraries = await Promise.all(
    [...parts].map(async (part) => {
      const key = contentKey(JSON.stringify(options), await sourceKey(part, files));
      return buildCachePath(`bridge-${part}-${key}`, platform.library(`engine-${part}`));
    }),
  );
  const missing = libraries.filter((library) => !existsSync(library));
  if (missing.length === 0) return libraries;

  requireToolchain();
  // The headers are mirrored to a fixed path, so that a new build of llama.cpp recompiles only what includes a changed
  // header.
  const LLAMA_SOURCE = projectPath("build/llama-headers");
  await mirror(await readFiles(join(llama, "source")), LLAMA_SOURCE);
  const folders = {
    source: projectPath("ffi"),
    output: projectPath(platform === LINUX ? "build/bridge" : `build/bridge-${platform.name}`),
  };
  const built = await buildWithCmake({
    label: "the bridge",
    ...folders,
    options: { ...options, LLAMA_SOURCE },
    target: "all",
  });
  for (const library of missing) {
    const name = basename(library);
    await ensureFolder(dirname(library), (staging) => cp(join(built, name), join(staging, name)));
  }
  return libraries;
}

/** A key of a part's own files, the shared ones, and the headers of other parts that it includes. */
async function sourceKey(part: string, files: string[]): Promise<string> {
  const read = (file: string) => Bun.file(projectPath("ffi", file)).text();
  const own = files.filter((file) => file.startsWith(`${part}/`) || file.startsWith("shared/") || !file.includes("/"));
  const texts = await Promise.all(own.map(read));
  const borrowed = (file: string) =>
    file.endsWith(".h") && texts.some((text) => text.includes(`#include "${file.split("/")[0]}/`));
  return contentKey(...own, ...texts, ...(await Promise.all(files.filter(borrowed).map(read))));
}
