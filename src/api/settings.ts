/** How the HTTP server listens and whom it answers. */
export interface ApiSettings {
  host: string;
  /** 0 takes a free port. */
  port: number;
  /** In PEM. */
  tls?: { cert: string; key: string };
  /** Any one of these opens the API. With none it is open. */
  apiKeys: string[];
  /** `--share-cache`: whether requests with different keys share cached prompts. */
  shareCache?: boolean;
  /** `--allow-host`: names, besides loopback's own, that a request's `Host` may give. */
  allowedHosts: string[];
  /** `--allow-origin`: origins whose pages may call the API; `*` is all. */
  allowedOrigins: string[];
  /** `--embedding-token-ids`: whether token ids sent to `/v1/embeddings` are the model's own. */
  embeddingTokenIds: "refuse" | "model";
  /** Whether each request leaves a line in the log. */
  logRequests?: boolean;
  /** Whether chat completions hold their prompt and settings unasked, as llama-server's do under `--verbose`. */
  verbose?: boolean;
  /** Whether `/` serves the page. */
  page: boolean;
}
