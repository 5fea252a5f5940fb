import type { NamedKey } from "../keys/named-keys.ts";

/** Any one of these keys opens the API. With no keys, it is open to all. */
export interface Keys {
  apiKeys: string[];
  /** The keys that are marked as an administrator's. If there are none, the first of `apiKeys` is one. */
  adminKeys?: string[];
  /** The keys of `engine keys`, each of which has its own role. */
  namedKeys?: NamedKey[];
}

export function hasKeys({ apiKeys, adminKeys = [], namedKeys = [] }: Keys): boolean {
  return apiKeys.length + adminKeys.length + namedKeys.length > 0;
}

/** How the HTTP server listens and whom it answers. */
export interface ApiSettings extends Keys {
  host: string;
  /** 0 takes a free port. */
  port: number;
  /** In PEM. */
  tls?: { cert: string; key: string };
  /** `--share-cache`: whether requests with different keys share cached prompts. */
  shareCache?: boolean;
  /** `--allow-host`: names, besides loopback's own, that a request's `Host` may give. */
  allowedHosts: string[];
  /** `--allow-origin`: origins whose pages may call the API; `*` is all. */
  allowedOrigins: string[];
  /** `--embedding-token-ids`: whether token ids sent to `/v1/embeddings` are the model's own. */
  embeddingTokenIds: "refuse" | "model";
  /** `--truncate-inputs`: whether a text to embed or rerank is cut to fit, unless its request says otherwise. */
  truncateInputs?: boolean;
  /** Where the usage of named keys is kept. Without it, the counts end with the server. */
  usageFolder?: string;
  /** Whether each request leaves a line in the log. */
  logRequests?: boolean;
  /** Whether every chat completion includes its prompt and settings, as llama-server's do under `--verbose`. */
  verbose?: boolean;
  /** Whether `/` serves the page. */
  page: boolean;
}
