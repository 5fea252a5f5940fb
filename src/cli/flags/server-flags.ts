import { UsageError } from "../../common/support/errors.ts";
import { isLoopback } from "../../common/support/loopback.ts";
import { readUserText } from "../../common/support/user-text.ts";
import { type ApiSettings, hasKeys, type Keys } from "../../server/api/settings.ts";
import { usageFolder } from "../../server/keys/ledger.ts";
import { type Flags, flag, type Reader } from "./flag.ts";
import * as read from "./readers.ts";

const LISTEN: Reader<{ host: string; port: number }> = {
  placeholder: "[HOST]:PORT",
  read(text) {
    const [, host, port] = text.match(/^\[?(.*?)\]?:(\d{1,5})$/) ?? [];
    if (!port || Number(port) > 65_535) return read.reject("[HOST]:PORT", text);
    return { host: host || "0.0.0.0", port: Number(port) };
  },
};

export const SERVER = {
  host: flag("--host $HOST", read.text("HOST"), "The address to listen on (default: 127.0.0.1)"),
  port: flag("--port $PORT", read.integer(0, 65_535, "PORT"), "0 takes a free one (default: 8000)"),
  listen: flag("--listen -listen", LISTEN, "Both at once, as llama-swap takes them"),
  certificate: flag(
    "--ssl-cert-file --tls-cert-file -tls-cert-file $SSL_CERT_FILE",
    read.path(),
    "Serve HTTPS with this PEM certificate",
  ),
  privateKey: flag("--ssl-key-file --tls-key-file -tls-key-file $SSL_KEY_FILE", read.path(), "The certificate's key"),
  apiKeys: flag(
    "--api-key $API_KEY LLAMA_API_KEY ENGINE_API_KEY",
    read.list(read.text("KEY")),
    "Ask clients for one of these keys (default: ENGINE_API_KEY)",
  ),
  apiKeyFiles: flag(
    "--api-key-file $API_KEY_FILE",
    read.path(),
    "The same, from a file with one key a line, which is watched",
  ),
  adminKeys: flag(
    "--admin-key ENGINE_ADMIN_KEY",
    read.list(read.text("KEY")),
    "Keys that may also unload models and read logs and metrics (default: the first key)",
  ),
  namedKeys: flag(
    "--named-keys !--no-named-keys ENGINE_NAMED_KEYS",
    read.toggle,
    "Ask clients for the keys of engine keys, once there are any (default: on)",
  ),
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
  exposeEngine: flag(
    "--expose-engine",
    read.toggle,
    "Start an --engine even if anyone on the network can then use it without a key",
  ),
  embeddingTokenIds: flag(
    "--embedding-token-ids",
    read.choice(["refuse", "model"]),
    "model reads token ids sent to /v1/embeddings as the model's own (default: refuse)",
  ),
  truncateInputs: flag(
    "--truncate-inputs",
    read.toggle,
    "Cut a text to embed or rerank that is longer than the model's context, and warn (default: refuse it)",
  ),
  page: flag("--ui --webui !--no-ui !--no-webui $UI $WEBUI", read.toggle, "Serve the page at / (default: on)"),
  logRequests: flag(
    "--log-requests !--no-log-requests !--log-disable",
    read.toggle,
    "Log a line for each request, without its text (default: on)",
  ),
  printBackend: flag("--print-backend", read.toggle, "For Lemonade: exit 3 if the model does not fit, else 5"),
};

export const MANY = {
  folder: flag("--models --models-dir $MODELS_DIR", read.path("DIR"), "Serve each model in this folder, on demand"),
  config: flag("--config -config", read.path(), "Serve the models of this file, ours or llama-swap's, on demand"),
  configFolder: flag(
    "--config-dir -config-dir",
    read.path("DIR"),
    "The same for each of llama-swap's files in a folder",
  ),
  watch: flag("--watch-config -watch-config !--no-watch-config", read.toggle, "Follow changes to those (default: on)"),
  keepCommands: flag("--keep-commands", read.toggle, "Run a llama-swap config's llama-server commands as they are"),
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

/**
 * The API's settings. When it stands in for llama-swap, the server defaults to llama-swap's port. It also listens on
 * every address as llama-swap does, but only if it has keys.
 */
export function apiSettings(flags: Flags, keys: Keys, asLlamaSwap = false): ApiSettings {
  const tls = tlsSettings(flags);
  const usual = {
    host: asLlamaSwap && hasKeys(keys) ? "0.0.0.0" : "127.0.0.1",
    port: asLlamaSwap ? (tls ? 8443 : 8080) : 8000,
  };
  const { host, port } = flags.get(SERVER.listen) ?? usual;
  const address = flags.get(SERVER.host) ?? host;
  if (!isLoopback(address) && !hasKeys(keys)) refuseEmptyKeyVariable(address);
  return {
    host: address,
    port: flags.get(SERVER.port) ?? port,
    tls,
    ...keys,
    usageFolder: usageFolder(),
    shareCache: flags.get(SERVER.shareCache),
    allowedHosts: flags.all(SERVER.allowedHosts).flat(),
    allowedOrigins: flags.all(SERVER.allowedOrigins).flat(),
    embeddingTokenIds: flags.get(SERVER.embeddingTokenIds) ?? "refuse",
    truncateInputs: flags.get(SERVER.truncateInputs),
    logRequests: flags.get(SERVER.logRequests) ?? true,
    verbose: Boolean(process.env.ENGINE_VERBOSE),
    page: flags.get(SERVER.page) ?? true,
  };
}

/**
 * A systemd unit or a compose file that passes on an unset variable makes it empty. The user then meant to set a key,
 * so the server must not start open to the network.
 */
function refuseEmptyKeyVariable(host: string): void {
  const empty = [...SERVER.apiKeys.variables, ...SERVER.adminKeys.variables].find((name) => process.env[name] === "");
  if (!empty) return;
  throw new UsageError(`${empty} is empty, which would leave the API open on ${host}: give it a key, or unset it`);
}

function tlsSettings(flags: Flags): ApiSettings["tls"] {
  const [cert, key] = [flags.get(SERVER.certificate), flags.get(SERVER.privateKey)];
  if (!cert !== !key) throw new UsageError("HTTPS needs both --ssl-cert-file and --ssl-key-file");
  return cert && key ? { cert: readUserText(cert), key: readUserText(key) } : undefined;
}
