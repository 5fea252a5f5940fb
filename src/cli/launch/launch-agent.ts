import { UsageError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";

import { suggestion } from "../../common/support/suggest.ts";
import { modelNamed } from "../../server/serving/names.ts";
import type { ListedModel } from "../../server/web/listed-model.ts";
import { AGENTS } from "../../tools/launch/agents.ts";
import { runAgent, scriptFor } from "../../tools/launch/run.ts";
import { defaultModel, targetOf } from "../../tools/launch/target.ts";
import type { Flags } from "../flags/flag.ts";
import { MEMORY } from "../flags/model-flags.ts";
import { ADDRESS, type Address, ask, KeyNeeded, listedModels } from "../running-server.ts";
import { describeOnDisk, downloadedListing, startOwnServer } from "./own-server.ts";

export interface Wish {
  agent: string;
  model?: string;
  /** The agent's own arguments. */
  args: string[];
  address: Address;
  /** Whether to start a server even if one runs. */
  standalone?: boolean;
  /** Whether to print the launch in place of making it. */
  print?: boolean;
}

/** Starts an agent on the server at the address or, if none runs at the usual one, on a server of its own. It gives the exit code. */
export async function launchAgent(wish: Wish, flags: Flags): Promise<number> {
  const { agent: name, model, args, address, standalone, print } = wish;
  const agent = AGENTS.get(name.toLowerCase());
  if (!agent) {
    const names = [...AGENTS.keys()];
    throw new UsageError(`unknown agent "${name}": ${suggestion(name, names) ?? `choose from ${names.join(", ")}`}`);
  }
  const program = print ? name.toLowerCase() : Bun.which(name.toLowerCase());
  if (!program) throw new UserError(`${name} is not on the PATH: install it with ${agent.install}`);
  bypassProxy();

  const served = standalone
    ? undefined
    : await listedModels(address).catch((error) => {
        if (flags.has(ADDRESS.url) || error instanceof KeyNeeded) throw error;
      });
  if (served && flags.has(MEMORY.contextSize)) {
    throw new UsageError(
      `--ctx-size cannot change the server that runs at ${address.url}: give it to that server, or add --standalone`,
    );
  }
  const chosen = served ? chooseAmong(served, model, address) : await chooseOnDisk(model, flags);
  if (print) {
    if (!served) log.info(`A launch would first start engine serve ${chosen.id}, with a port and a key of its own`);
    console.log(scriptFor(program, agent, targetOf(chosen, address.url, address.key ? "YOUR_KEY" : "none"), args));
    return 0;
  }

  await using own = served ? undefined : await startOwnServer(chosen.id, flags);
  const server = own ?? address;
  if (!own) log.info(`${chosen.status.value === "loaded" ? "Using" : "Loading"} ${chosen.id} at ${server.url}`);
  // The context is known for certain only once the model is loaded, since it may be shortened to fit the memory.
  await ask(server, "/models/load", { model: chosen.id });
  const loaded = chooseAmong(await listedModels(server), own ? undefined : chosen.id, server);
  return await runAgent(program, agent, targetOf(loaded, server.url, server.key ?? "none"), args);
}

function chooseAmong(models: ListedModel[], wanted: string | undefined, { url }: Address): ListedModel {
  if (wanted === undefined) return defaultModel(models);
  const named = models.map((model) => ({ model, name: model.id, aliases: model.aliases ?? [] }));
  const found = modelNamed(named, wanted);
  if (found) return found.model;
  const has = models.map(({ id }) => id).join(", ") || "none";
  throw new UserError(`the server at ${url} has no model "${wanted}": it has ${has}, and engine pull downloads more`);
}

async function chooseOnDisk(wanted: string | undefined, flags: Flags): Promise<ListedModel> {
  return wanted === undefined ? defaultModel(await downloadedListing(flags)) : describeOnDisk(wanted, flags);
}

/** Keeps requests for a server on this machine, ours and the agent's, from going to `HTTP_PROXY`. */
function bypassProxy(): void {
  const hosts = [process.env.no_proxy || process.env.NO_PROXY, "127.0.0.1,localhost"].filter(Boolean).join(",");
  if (!hosts.startsWith("*,")) Object.assign(process.env, { NO_PROXY: hosts, no_proxy: hosts });
}
