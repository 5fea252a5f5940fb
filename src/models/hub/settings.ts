import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { userPath } from "../../common/support/paths.ts";

/** Where models come from and where they are kept. */
export interface Hub {
  endpoint: string;
  /** Where downloads go: the folder that llama.cpp uses, which without `LLAMA_CACHE` is Hugging Face's. */
  cache: string;
  /** Hugging Face's cache folder, if `LLAMA_CACHE` sends downloads elsewhere. The models in it are still used. */
  otherCache?: string;
  offline: boolean;
  token(): string | undefined;
}

/** Reads the variables that Hugging Face's own tools and llama.cpp read. */
export function hubSettings(env: Record<string, string | undefined> = process.env): Hub {
  const home = userPath(env.HF_HOME || join(env.XDG_CACHE_HOME || "~/.cache", "huggingface"));
  const tokenFile = userPath(env.HF_TOKEN_PATH || join(home, "token"));
  const shared = userPath(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, "hub"));
  const cache = env.LLAMA_CACHE ? userPath(env.LLAMA_CACHE) : shared;
  return {
    endpoint: (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
    cache,
    otherCache: cache === shared ? undefined : shared,
    offline: /^(1|true|yes|on)$/i.test(env.HF_HUB_OFFLINE ?? ""),
    token: () => (env.HF_TOKEN || (existsSync(tokenFile) ? readFileSync(tokenFile, "utf8") : "")).trim() || undefined,
  };
}

/** A copy of the settings for each cache folder that may hold models. */
export function eachCache(hub: Hub): Hub[] {
  return hub.otherCache ? [hub, { ...hub, cache: hub.otherCache }] : [hub];
}
