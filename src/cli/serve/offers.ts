import { basename } from "node:path";
import type { Metrics } from "../../common/inference/metrics.ts";
import { messageOf, UsageError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { hideSecrets } from "../../common/support/secrets.ts";
import { modelStem } from "../../models/gguf/shards.ts";
import type { ModelSource } from "../../models/resolve.ts";
import { WHISPER } from "../../models/task.ts";
import type { Keys } from "../../server/api/settings.ts";
import { secretsOf } from "../../server/outside/secrets.ts";
import type { CatalogEntry, Offer, RedirectRules } from "../../server/serving/offer.ts";
import { checkRedirects } from "../../server/serving/redirects.ts";
import { CHAT_FLAGS, chatSettings } from "../flags/chat-flags.ts";
import { findModel, onlySource } from "../flags/chosen-model.ts";
import type { Flags } from "../flags/flag.ts";
import { warnOfIgnored } from "../flags/foreign.ts";
import { MODEL_FLAGS, namesModel, SOURCE } from "../flags/model-flags.ts";
import { flagSettings } from "../flags/model-settings.ts";
import { flagsOf, parseFlags } from "../flags/parse.ts";
import { MANY, SERVER } from "../flags/server-flags.ts";
import { readCatalog, servesMany } from "./catalog.ts";
import { nativeFlags, startsLlamaServer } from "./native-command.ts";
import { chosenEngine, engineLoading, type Loading, outsideLoading } from "./outside-offer.ts";

const SERVERS_OWN = flagsOf({ SERVER, MANY });

/** The models that `serve`'s flags offer. Every model's flags are checked now, not when it is first asked for. */
export async function offersOf(
  flags: Flags,
  metrics: Metrics,
): Promise<{ offers: Offer[]; keys: Keys; redirects: RedirectRules }> {
  if (!servesMany(flags))
    return {
      offers: [await singleOffer(flags, metrics)],
      keys: { apiKeys: [] },
      redirects: { selectors: [], profiles: [] },
    };

  const misplaced = [SOURCE.path, SOURCE.repository, SOURCE.aliases].find((flag) => flags.has(flag));
  if (misplaced) throw new UsageError(`${misplaced.name} is for one model: with many, put it in the --config file`);
  const { entries, warnings, selectors, profiles, ...keys } = await readCatalog(flags);
  for (const warning of warnings) log.warn(warning);
  const offers = await Promise.all(entries.map((entry) => catalogOffer(entry, flags, metrics)));
  refuseSharedNames(offers);
  const redirects = { selectors, profiles };
  checkRedirects(redirects, offers);
  return { offers, keys, redirects };
}

async function singleOffer(flags: Flags, metrics: Metrics): Promise<Offer> {
  const source = onlySource(flags);
  const usualName = "path" in source ? modelStem(basename(source.path)) : source.repository;
  const [name = usualName, ...aliases] = flags.all(SOURCE.aliases).flat();
  const idleSeconds = flags.get(MANY.idleSeconds);
  return { name, aliases, pinned: true, idleSeconds, ...(await loading(name, source, flags, metrics)) };
}

async function catalogOffer(entry: CatalogEntry, shared: Flags, metrics: Metrics): Promise<Offer> {
  const { source, args, folder, ...terms } = entry;
  const { name, pinned } = terms;
  const idleSeconds = terms.idleSeconds ?? (pinned ? undefined : shared.get(MANY.idleSeconds));
  const common = { ...terms, idleSeconds, identity: JSON.stringify(entry) };
  try {
    if (!("outside" in source)) {
      const own = ownFlags(args, folder);
      const aliases = [...terms.aliases, ...own.all(SOURCE.aliases).flat()];
      return { ...common, aliases, ...(await loading(name, source, own.over(shared), metrics, { detectTask: true })) };
    }
    const { launch } = source.outside;
    const isCandidate = launch && source.mayRunNatively && startsLlamaServer(launch) && !shared.get(MANY.keepCommands);
    const own = isCandidate ? nativeFlags(launch) : undefined;
    if (typeof own === "object") {
      warnOfIgnored(own);
      return { ...common, ...(await loading(name, onlySource(own), own.over(shared), metrics)) };
    }
    if (own) log.info(`${name} runs on its own llama-server, since ${hideSecrets(own, secretsOf(source.outside))}`);
    const maxRequests = terms.maxRequests ?? flagSettings(shared).maxQueue + flagSettings(shared).parallel;
    return { ...common, maxRequests, ...outsideLoading(name, source.outside, metrics) };
  } catch (error) {
    throw new UsageError(`the flags of model ${name}: ${messageOf(error)}`);
  }
}

function ownFlags(args: string[], folder: string): Flags {
  const own = parseFlags(args, [...flagsOf({ ...MODEL_FLAGS, ...CHAT_FLAGS }), ...SERVERS_OWN], folder);
  const misplaced = SERVERS_OWN.find((flag) => own.has(flag));
  if (misplaced) throw new UserError(`${misplaced.name} is the server's, so give it on the command line`);
  if (own.operands.length > 0) throw new UserError(`"${own.operands[0]}" belongs to no flag`);
  if (namesModel(own)) throw new UserError('give "path" or "hf", not -m or -hf');
  warnOfIgnored(own);
  return own;
}

async function loading(
  name: string,
  source: ModelSource,
  flags: Flags,
  metrics: Metrics,
  { detectTask = false } = {},
): Promise<Loading> {
  // These are called now only to report bad flags at start-up.
  flagSettings(flags);
  chatSettings(flags);
  const engine = await chosenEngine(flags);
  if (engine) return engineLoading(name, engine, source, flags, metrics);
  return {
    path: "path" in source ? source.path : source.repository,
    tags: flags.has(SOURCE.tags) ? flags.all(SOURCE.tags).flat() : undefined,
    summarize: async () => (await import("./summary.ts")).summaryOf(source, flags),
    async prepare() {
      const { settings, facts } = await findModel(source, flags, { detectTask });
      if (facts.architecture === WHISPER) {
        const { Transcriber } = await import("../../server/transcription/transcriber.ts");
        return (options) => Transcriber.open(settings, options);
      }
      const { openNative } = await import("../../server/serving/native-model.ts");
      const chat = chatSettings(flags, facts.sampling);
      return ({ signal, inTurn, canMakeRoom }) => openNative(settings, chat, { metrics, signal, inTurn, canMakeRoom });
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
