import { afterEach, beforeEach } from "bun:test";
import { scratchFolder } from "../../support/scratch.ts";

/** Gives each test of the calling file an empty cache folder in this process. */
export function useScratchCache(): void {
  const usual = process.env.ENGINE_CACHE_DIR;
  beforeEach(() => {
    process.env.ENGINE_CACHE_DIR = scratchFolder();
  });
  afterEach(() => {
    if (usual === undefined) delete process.env.ENGINE_CACHE_DIR;
    else process.env.ENGINE_CACHE_DIR = usual;
  });
}
