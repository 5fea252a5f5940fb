import { afterAll, setDefaultTimeout } from "bun:test";
import { removeScratchFolders } from "./engine.ts";

// A bound on hangs, not on speed: a test may have to download or convert a model first.
setDefaultTimeout(300_000);

afterAll(removeScratchFolders);
