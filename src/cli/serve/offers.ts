import { basename } from "node:path";
import type { Metrics } from "../../inference/metrics.ts";
import { modelStem } from "../../models/gguf/shards.ts";
import type { ModelSource } from "../../models/resolve.ts";
import { scanFolder } from "../../serving/models-folder.ts";
import type { CatalogEntry, Offer } from "../../serving/offer.ts";
import { messageOf, UserError } from "../../support/errors.ts";
import { CHAT_FLAGS, chatSettings } from "../flags/chat-flags.ts";
import { findModel, onlySource } from "../flags/chosen-model.ts";
import type { Flags } from "../flags/flag.ts";
import { warnOfIgnored } from "../flags/foreign.ts";
import { MODEL_FLAGS, SOURCE } from "../flags/model-flags.ts";
import { flagSettings } from "../flags/model-settings.ts";
import { flagsOf, parseFlags, USAGE } from "../flags/parse.ts";
import { MANY, SERVER } from "../flags/server-flags.ts";

const SERVERS_OWN = flagsOf({ SERVER, MANY });

export function servesMany(flags: Flags): boolean {
  return flags.has(MANY.folder) || flags.has(MANY.config);
}

/** The models that `serve`'s flags offer. Every model's flags are checked now, not when it is first asked for. */
export async function offersOf(flags: Flags, metrics: Metrics): Promise<Offer[]> {
  warnOfIgnored(flags);
  if (!servesMany(flags)) return [singleOffer(flags, metrics)];

  const misplaced = [SOURCE.path, SOURCE.repository, SOURCE.aliases].find((flag) => flags.has(flag));
  if (misplaced)
    throw new UserError(`${misplaced.name} is for one model: with many, put it in the --config file`, USAGE);
  const { readConfig } = await import("../../serving/config-file.ts");
  const listed = flags.all(MANY.config).flatMap(readConfig);
  const scanned = flags.all(MANY.folder).flatMap(scanFolder);
  const unlisted = scanned.filter((found) => !listed.some(({ name }) => name === found.name));
  const offers = [...listed, ...unlisted].map((entry) => catalogOffer(entry, flags, metrics));
  refuseSharedNames(offers);
  return offers;
}

function singleOffer(flags: Flags, metrics: Metrics): Offer {
  const source = onlySource(flags);
  const [name = "path" in source ? modelStem(basename(source.path)) : source.repository, ...aliases] = flags
    .all(SOURCE.aliases)
    .flat();
  return { name, aliases, pinned: true, idleSeconds: flags.get(MANY.idleSeconds), ...loading(source, flags, metrics) };
}

function catalogOffer(
  { name, source, args, folder, aliases, pinned, idleSeconds, detectTask }: CatalogEntry,
  shared: Flags,
  metrics: Metrics,
): Offer {
  try {
    const own = parseFlags(args, [...flagsOf({ ...MODEL_FLAGS, ...CHAT_FLAGS }), ...SERVERS_OWN], folder);
    const misplaced = SERVERS_OWN.find((flag) => own.has(flag));
    if (misplaced) throw new UserError(`${misplaced.name} is the server's, so give it on the command line`);
    if (own.operands.length > 0) throw new UserError(`"${own.operands[0]}" belongs to no flag`);
    if (own.has(SOURCE.path) || own.has(SOURCE.repository)) throw new UserError('give "path" or "hf", not -m or -hf');
    warnOfIgnored(own);
    return {
      name,
      aliases: [...aliases, ...own.all(SOURCE.aliases).flat()],
      pinned,
      idleSeconds: idleSeconds ?? (pinned ? undefined : shared.get(MANY.idleSeconds)),
      ...loading(source, own.over(shared), metrics, detectTask),
    };
  } catch (error) {
    throw new UserError(`the flags of model ${name}: ${messageOf(error)}`, USAGE);
  }
}

function loading(
  source: ModelSource,
  flags: Flags,
  metrics: Metrics,
  detectTask = false,
): Pick<Offer, "path" | "prepare"> {
  // Both throw on bad flags.
  flagSettings(flags);
  chatSettings(flags);
  return {
    path: "path" in source ? source.path : source.repository,
    async prepare() {
      const { settings, facts } = await findModel(source, flags, { detectTask });
      const { loaderOf } = await import("../../serving/loader.ts");
      return loaderOf(settings, chatSettings(flags, facts.sampling), metrics);
    },
  };
}

function refuseSharedNames(offers: Offer[]): void {
  const owners = new Map<string, Offer>();
  for (const offer of offers) {
    for (const name of [offer.name, ...offer.aliases]) {
      const owner = owners.get(name) ?? offer;
      if (owner !== offer) throw new UserError(`"${name}" names both ${owner.path} and ${offer.path}: rename one`);
      owners.set(name, offer);
    }
  }
}
