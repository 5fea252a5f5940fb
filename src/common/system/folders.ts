import { join } from "node:path";
import { bySystem } from "./platform.ts";

/** The system's usual folder for a user's cache or data. The path may begin with `~`. */
export const usualFolder = bySystem<(kind: "cache" | "data") => string>({
  linux(kind) {
    const { XDG_CACHE_HOME, XDG_DATA_HOME } = process.env;
    return join(kind === "cache" ? XDG_CACHE_HOME || "~/.cache" : XDG_DATA_HOME || "~/.local/share", "engine");
  },
  windows: (kind) => join(process.env.LOCALAPPDATA || "~/AppData/Local", "engine", kind),
});
