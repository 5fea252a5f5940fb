import { afterAll } from "bun:test";
import { removeScratchFolders } from "./engine.ts";

afterAll(removeScratchFolders);
