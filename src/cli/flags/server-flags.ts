import type { ApiSettings } from "../../api/settings.ts";
import { UserError } from "../../support/errors.ts";
import { readUserText } from "../../support/user-text.ts";
import { type Flags, flag } from "./flag.ts";
import * as read from "./readers.ts";

export const SERVER = {
  host: flag("--host $HOST", read.text("HOST"), "The address to listen on (default: 127.0.0.1)"),
  port: flag("--port $PORT", read.integer(0, 65_535, "PORT"), "0 takes a free one (default: 8000)"),
  apiKeys: flag(
    "--api-key $API_KEY LLAMA_API_KEY ENGINE_API_KEY",
    read.list(read.text("KEY")),
    "Ask clients for one of these keys (default: ENGINE_API_KEY)",
  ),
  apiKeyFiles: flag("--api-key-file $API_KEY_FILE", read.path(), "The same, from a file with one key a line"),
  shareCache: flag(
    "--share-cache",
    read.toggle,
    "Let different keys share cached prompts, and so guess at each other's",
  ),
  allowedHosts: flag("--allow-host", read.list(read.text("NAME")), "Other names by which clients reach this server"),
  allowedOrigins: flag(
    "--allow-origin --cors-origins $CORS_ORIGINS",
    read.list(read.text("ORIGIN")),
    "Web pages that may call the API; * is all",
  ),
  embeddingTokenIds: flag(
    "--embedding-token-ids",
    read.choice(["refuse", "model"]),
    "model reads token ids sent to /v1/embeddings as the model's own (default: refuse)",
  ),
  page: flag("--ui --webui !--no-ui !--no-webui $UI $WEBUI", read.toggle, "Serve the page at / (default: on)"),
  printBackend: flag("--print-backend", read.toggle, "For Lemonade: exit 3 if the model does not fit, else 5"),
};

export const MANY = {
  folder: flag("--models --models-dir $MODELS_DIR", read.path("DIR"), "Serve each model in this folder, on demand"),
  config: flag("--config", read.path(), "Serve the models that this file lists, on demand"),
  maxLoaded: flag(
    "--max-loaded --models-max $MODELS_MAX",
    read.integer(0),
    "Most models in memory (default: what fits)",
  ),
  idleSeconds: flag(
    "--sleep-idle-seconds",
    read.orAuto(read.integer(1, 2_000_000)),
    "Unload a model that has been idle for this long",
  ),
};

export function apiSettings(flags: Flags): ApiSettings {
  return {
    host: flags.get(SERVER.host) ?? "127.0.0.1",
    port: flags.get(SERVER.port) ?? 8000,
    apiKeys: [...flags.all(SERVER.apiKeys).flat(), ...flags.all(SERVER.apiKeyFiles).flatMap(readKeys)],
    shareCache: flags.get(SERVER.shareCache),
    allowedHosts: flags.all(SERVER.allowedHosts).flat(),
    allowedOrigins: flags.all(SERVER.allowedOrigins).flat(),
    embeddingTokenIds: flags.get(SERVER.embeddingTokenIds) ?? "refuse",
    page: flags.get(SERVER.page) ?? true,
  };
}

function readKeys(path: string): string[] {
  const lines = readUserText(path).split("\n");
  const keys = lines.map((line) => line.trim()).filter((line) => line && !line.startsWith("#"));
  if (keys.length === 0) throw new UserError(`${path} holds no key, which would leave the API open: put one on a line`);
  return keys;
}
