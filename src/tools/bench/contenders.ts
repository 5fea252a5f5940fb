import { UsageError } from "../../common/support/errors.ts";
import { userPath } from "../../common/support/paths.ts";
import { selfCommand } from "../../common/support/self.ts";
import { splitWords } from "../../common/support/words.ts";
import type { Endpoint } from "./client.ts";

/** One column of the results. */
export type Contender =
  | { kind: "remote"; name: string; endpoint: Endpoint }
  | { kind: "started"; name: string; program: string[]; model: string; flags: string[]; env: Record<string, string> };

/** The command line's choice of servers. A variant is `NAME=FLAGS`. */
export interface Lineup {
  model?: string;
  llamaServer?: string;
  flags?: string;
  engineFlags?: string;
  peerFlags?: string;
  engineVariant?: string[];
  peerVariant?: string[];
  url?: string[];
  urlModel?: string;
  apiKey?: string;
  /** Names, separated by commas. */
  only?: string;
}

/** Sampling on the device and no RAM prompt cache: the fastest flags found for llama-server on a GPU. */
const BEST = "llama-server-best=-bs -cram 0";

export function contendersOf(lineup: Lineup): Contender[] {
  const all = [...startedContenders(lineup), ...(lineup.url ?? []).map((url) => remoteContender(url, lineup))];
  if (all.length === 0) throw new UsageError("nothing to measure: give --model FILE, or --url URL");
  const names = all.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  if (repeated) throw new UsageError(`two contenders are named ${repeated}: rename one`);

  return [...new Set(lineup.only?.split(",") ?? names)].map((name) => {
    const contender = all.find((each) => each.name === name);
    if (!contender) throw new UsageError(`--only names ${name}, but the contenders are ${names.join(", ")}`);
    return contender;
  });
}

function startedContenders(lineup: Lineup): Contender[] {
  const { model, llamaServer, flags = "", engineFlags = "", peerFlags = "" } = lineup;
  const { engineVariant = [], peerVariant = [] } = lineup;
  if (!llamaServer && (peerFlags || peerVariant.length > 0)) {
    throw new UsageError("flags for llama-server need the program: give --llama-server PATH");
  }
  if (!model) {
    if (!(llamaServer || flags || engineFlags || engineVariant.length > 0)) return [];
    throw new UsageError("starting a server needs a model: give --model FILE");
  }
  const variants = (program: string[], common: string, given: string[]): Contender[] =>
    [...new Map(given.map(splitVariant))].map(([name, own]) => ({
      kind: "started",
      name,
      program,
      model,
      ...parseFlags(`${flags} ${common} ${own}`),
    }));
  const ours = variants(selfCommand("serve"), engineFlags, ["engine=", ...engineVariant]);
  if (!llamaServer) return ours;
  const program = Bun.which(llamaServer.includes("/") ? userPath(llamaServer) : llamaServer);
  if (!program) throw new UsageError(`--llama-server ${llamaServer} is not a program: name the executable file`);
  return [...ours, ...variants([program], peerFlags, ["llama-server=", BEST, ...peerVariant])];
}

function remoteContender(url: string, { urlModel, apiKey }: Lineup): Contender {
  const parsed = URL.parse(url);
  if (!parsed?.protocol.startsWith("http")) {
    throw new UsageError(`--url ${url} is not an HTTP address: write it like http://127.0.0.1:8080`);
  }
  const path = parsed.pathname.replace(/(\/v1)?\/?$/, "");
  return { kind: "remote", name: parsed.host + path, endpoint: { url: parsed.origin + path, model: urlModel, apiKey } };
}

function splitVariant(variant: string): [name: string, flags: string] {
  const [, name, flags = ""] = variant.match(/^(\w[\w.-]*)=(.*)$/s) ?? [];
  if (!name) throw new UsageError(`the variant "${variant}" has no name: write it like "plain=--spec-type none"`);
  return [name, flags];
}

/** A word such as `NAME=value` in capitals sets an environment variable. */
function parseFlags(text: string): { flags: string[]; env: Record<string, string> } {
  const words = splitWords(text, text, 2);
  const variables = words.map((word) => word.match(/^([A-Z_][A-Z\d_]*)=(.*)$/s));
  return {
    flags: words.filter((_, index) => !variables[index]),
    env: Object.fromEntries(variables.flatMap((match) => (match ? [match.slice(1)] : []))),
  };
}
