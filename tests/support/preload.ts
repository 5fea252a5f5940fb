import { afterAll, afterEach } from "bun:test";
import { cachePath } from "../../src/common/support/paths.ts";
import { removeScratchFolders } from "./scratch.ts";

const CACHE = cachePath();

// Later tests would find no native build in another cache folder, and time out while they compile one.
afterEach(() => {
  if (cachePath() !== CACHE) throw new Error(`the test left the cache folder at ${cachePath()}`);
});

afterAll(removeScratchFolders);
