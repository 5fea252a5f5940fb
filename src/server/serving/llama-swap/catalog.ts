import { UserError } from "../../../common/support/errors.ts";
import { hideSecrets, type Secrets } from "../../../common/support/secrets.ts";
import { commandWords } from "../../../common/system/command-line.ts";
import { keysOfCommand } from "../../outside/command-keys.ts";
import { secretsOf } from "../../outside/secrets.ts";
import { OUTSIDE_DEFAULTS } from "../../outside/spec.ts";
import type { Filters } from "../filters.ts";
import type { Catalog, CatalogEntry, Group, Matrix, RedirectRules } from "../offer.ts";
import { withoutComments } from "./macros.ts";
import { matrixOf } from "./matrix.ts";
import { readSwapFile, type SwapFile } from "./read.ts";
import type { SwapConfig, SwapFilters, SwapModel, SwapPeer } from "./schema.ts";
import { FieldFault } from "./yaml.ts";

/** llama-swap's own defaults. Its models run one at a time unless a group says otherwise. */
const DEFAULT_GROUP: Group = { name: "(default)", swap: true, exclusive: true, persistent: false };
const FIRST_PORT = 5800;
const LEAST_START_SECONDS = 15;

/** The models of a llama-swap config. Relative paths start at the current folder, as they do there. */
export function readSwapCatalog(file: string): Catalog & { adminKeys?: string[] } {
  return readSwapFile(file, (read) => catalogOf(file, read));
}

function catalogOf(file: string, read: SwapFile) {
  const { config, ignored, variables } = read;
  const { models = {}, peers = {}, routing, hooks, apiKeys, adminKeys } = config;
  const matrix = chosenMatrix(config);
  const groups = Object.entries(matrix ? {} : (routing?.router?.settings?.groups ?? config.groups ?? {}));
  const preloaded = hooks?.on_startup?.preload ?? [];

  const local = Object.entries(models).map(([name, model]): CatalogEntry => {
    const [groupName = "", group] = groups.find(([, { members }]) => members?.includes(name)) ?? [];
    const { swap = true, exclusive = true, persistent = false } = group ?? {};
    const entry = localEntry(name, model, read);
    return {
      ...entry,
      ...(matrix ? { matrix } : { group: group ? { name: groupName, swap, exclusive, persistent } : DEFAULT_GROUP }),
      preload: [name, ...entry.aliases].some((each) => preloaded.includes(each)),
    };
  });
  const taken = local.flatMap(({ name, aliases }) => [name, ...aliases]);
  const peerModels = Object.values(peers).flatMap((peer) => peer.models);
  const isFree = (model: string) =>
    !taken.includes(model) && peerModels.indexOf(model) === peerModels.lastIndexOf(model);
  const remote = Object.entries(peers).flatMap(([id, peer]) => peerEntries(id, peer, isFree, variables));
  if (local.length + remote.length === 0) throw new UserError(`${file} has no models`);

  const mentioned = [...groups.flatMap(([, { members = [] }]) => members), ...preloaded];
  const unknown = mentioned.filter((name) => !taken.includes(name));
  const warnings = [
    ignored.length > 0 && `${file}: these fields have no effect here: ${ignored.join(", ")}`,
    unknown.length > 0 && `${file}: groups or hooks name models that it lacks: ${[...new Set(unknown)].join(", ")}`,
  ];
  const entries = [...local, ...remote];
  return { entries, apiKeys, adminKeys, ...redirectsOf(config), warnings: warnings.flatMap((each) => each || []) };
}

/** The matrix, if the file uses that router. Older files have it at the top. */
function chosenMatrix({ matrix, routing, models = {} }: SwapConfig): Matrix | undefined {
  const { use = "group", settings } = routing?.router ?? {};
  if (matrix) return matrixOf(matrix, Object.keys(models), ["matrix"]);
  if (use === "group" || use === "") return undefined;
  const steps = ["routing", "router"];
  if (use !== "matrix") throw new FieldFault([...steps, "use"], "routing.router.use must be group or matrix");
  if (!settings?.matrix) throw new FieldFault(steps, "routing.router uses the matrix, and its settings have none");
  return matrixOf(settings.matrix, Object.keys(models), [...steps, "settings", "matrix"]);
}

function redirectsOf({ selectors = {}, profiles = {} }: SwapConfig): RedirectRules {
  return {
    selectors: Object.entries(selectors).map(([name, { strategy, targets, settings, ...said }]) => ({
      name,
      strategy,
      targets,
      spillover: settings?.spillover ?? 1,
      about: {
        title: said.name,
        description: said.description,
        metadata: said.metadata,
        listed: said.unlisted ? "no" : undefined,
      },
    })),
    profiles: Object.entries(profiles).map(([id, { description = "", pins = {} }]) => ({ id, description, pins })),
  };
}

function localEntry(name: string, model: SwapModel, { config, variables }: SwapFile): CatalogEntry {
  const { cmd, cmdStop, proxy, checkEndpoint = OUTSIDE_DEFAULTS.check, ttl = -1 } = model;
  const filters = filtersOf(model.filters);
  const aliases = new Set([...(model.aliases ?? []), ...Object.keys(filters.setByName)]);
  const launch = {
    command: wordsOf(cmd, ["models", name, "cmd"]),
    stopCommand: cmdStop ? wordsOf(cmdStop, ["models", name, "cmdStop"]) : undefined,
    environment: Object.fromEntries((model.env ?? []).map((pair) => pair.split(/=(.*)/s, 2))),
    firstPort: config.startPort ?? FIRST_PORT,
    stopSeconds: model.unloadTimeout || config.unloadTimeout || OUTSIDE_DEFAULTS.stopSeconds,
  };
  const ownKeys = keysOfCommand(launch);
  const outside = {
    launch,
    apiKey: ownKeys[0],
    ownKeys,
    url: proxy?.replace(/\/$/, "") ?? OUTSIDE_DEFAULTS.url,
    check: checkEndpoint === "none" ? undefined : checkEndpoint,
    startSeconds: Math.max(config.healthCheckTimeout ?? OUTSIDE_DEFAULTS.startSeconds, LEAST_START_SECONDS),
    silenceSeconds: silenceOf(model),
    model: model.useModelName || undefined,
    variables: usedIn([cmd, cmdStop, proxy, checkEndpoint, ...(model.env ?? [])], variables),
  };
  const commandLine = launch.command.map((word) => (/\s/.test(word) ? `"${word}"` : word)).join(" ");
  return {
    name,
    source: { outside, mayRunNatively: true },
    args: [],
    folder: ".",
    aliases: [...aliases].filter((alias) => alias !== name),
    pinned: false,
    idleSeconds: ttl < 0 ? config.globalTTL : ttl,
    maxRequests: model.concurrencyLimit || undefined,
    filters,
    about: {
      title: model.name,
      description: model.description,
      metadata: model.metadata,
      command: hideSecrets(commandLine, secretsOf(outside)),
      listed: model.unlisted ? "no" : config.includeAliasesInList ? "with aliases" : undefined,
    },
  };
}

/** A peer's model is `PEER/MODEL`, and `MODEL` too where nothing else has that name. */
function peerEntries(
  id: string,
  peer: SwapPeer,
  isFree: (model: string) => boolean,
  variables: Secrets,
): CatalogEntry[] {
  const server = {
    url: peer.proxy.replace(/\/$/, ""),
    apiKey: peer.apiKey,
    startSeconds: 0,
    silenceSeconds: silenceOf(peer),
    variables: usedIn([peer.proxy], variables),
  };
  return peer.models.map((model) => ({
    name: `${id}/${model}`,
    source: { outside: { ...server, model } },
    args: [],
    folder: ".",
    aliases: isFree(model) ? [model] : [],
    pinned: false,
    filters: filtersOf(peer.filters),
  }));
}

/** The variables that one model uses. With all of them, a change to any would reload every model. */
function usedIn(texts: (string | undefined)[], variables: Secrets): Secrets {
  return Object.fromEntries(Object.entries(variables).filter(([value]) => texts.some((text) => text?.includes(value))));
}

/** llama-swap limits only the wait for headers, so a short limit must not cut a stream that waits for its prompt. */
function silenceOf({ timeouts }: Pick<SwapModel, "timeouts">): number {
  return Math.max(timeouts?.responseHeader ?? 0, OUTSIDE_DEFAULTS.silenceSeconds);
}

function filtersOf({ stripParams, strip_params, setParams = {}, setParamsByID = {} }: SwapFilters = {}): Filters {
  const strip = (stripParams ?? strip_params ?? "").split(",").flatMap((key) => key.trim() || []);
  return { strip, set: setParams, setByName: setParamsByID };
}

function wordsOf(command: string, steps: string[]): string[] {
  try {
    return commandWords(withoutComments(command).replace(/\\[ \t]*$/gm, " "));
  } catch {
    throw new FieldFault(steps, `${steps.join(".")} has a quote that is never closed`);
  }
}
