import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { storedFiles } from "../../../src/worker/cache/folder.ts";
import { scratchFolder, startServer, TEST_CACHE } from "../../support/engine.ts";

/** A cache folder with no prompts in it. It shares the unpacked runtimes of all tests. */
export function cacheFolder(folder = scratchFolder()) {
  mkdirSync(join(TEST_CACHE, "runtimes"), { recursive: true });
  symlinkSync(join(TEST_CACHE, "runtimes"), join(folder, "runtimes"));
  const env = { ENGINE_CACHE_DIR: folder };
  const prompts = join(folder, "prompts");
  return {
    env,
    prompts,
    files: () => storedFiles(prompts),
    /** Starts a server whose pool holds one conversation. */
    serve: (model: string, ...flags: string[]) =>
      startServer(["-m", model, "--device", "cpu", "-c", "1280", "-np", "1", "--cache-disk", "256", ...flags], { env }),
  };
}
