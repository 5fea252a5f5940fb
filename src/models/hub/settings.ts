import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { userPath } from "../../support/paths.ts";

/** Where models come from and where they are kept. */
export interface Hub {
  endpoint: string;
  /** The folder that Hugging Face's own tools use too. */
  cache: string;
  offline: boolean;
  token(): string | undefined;
}

/** Reads the variables that Hugging Face's own tools read. */
export function hubSettings(env: Record<string, string | undefined> = process.env): Hub {
  const home = userPath(env.HF_HOME || join(env.XDG_CACHE_HOME || "~/.cache", "huggingface"));
  const tokenFile = userPath(env.HF_TOKEN_PATH || join(home, "token"));
  return {
    endpoint: (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
    cache: userPath(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, "hub")),
    offline: /^(1|true|yes|on)$/i.test(env.HF_HUB_OFFLINE ?? ""),
    token: () => (env.HF_TOKEN || (existsSync(tokenFile) ? readFileSync(tokenFile, "utf8") : "")).trim() || undefined,
  };
}
