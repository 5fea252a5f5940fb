import { Type } from "@sinclair/typebox";
import { version } from "../../../../package.json";
import type { EraseScope } from "../../../common/inference/inference.ts";
import { samplingFields } from "../../../common/inference/sampling-fields.ts";
import { isLemonadeRequest } from "../../../common/support/lemonade.ts";
import { MEDIA_MARKER } from "../../chat/types.ts";
import { modelNamed } from "../../serving/names.ts";
import type { Internals } from "../../serving/served-model.ts";
import type { Lease, ModelListing } from "../../serving/service.ts";
import { type Exchange, get, post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { withAbility } from "../http/leases.ts";

function isQueriable({ state, hasInternals }: ModelListing): boolean {
  return state === "loaded" && hasInternals === true;
}

/** Runs `use` with the model that `?model=` names, or else with one that is loaded, so that a query swaps no models. */
export function withQueriedModel<Result>(
  exchange: Exchange,
  use: (internals: Internals, lease: Lease) => Result | Promise<Result>,
  name?: string,
) {
  const loaded = exchange.service.list().find(isQueriable);
  return withAbility(exchange, name ?? exchange.query.get("model") ?? loaded?.name, "internals", use);
}

export const props = get(["/props"], "A model's settings and abilities", (exchange) =>
  withQueriedModel(exchange, ({ inference: { facts, vocabulary }, chat: { sampling, template } }, { name, model }) => {
    const spell = (token?: number) => vocabulary.text(token === undefined ? [] : [token]);
    const params = { ...samplingFields(sampling), seed: sampling.seed ?? -1 };
    return {
      default_generation_settings: { n_ctx: facts.contextSize, params },
      total_slots: facts.parallel,
      model_alias: name,
      model_path: model.describe().path,
      device: facts.device,
      modalities: { vision: facts.seesImages, audio: facts.hearsAudio ?? false },
      media_marker: MEDIA_MARKER,
      chat_template: template,
      bos_token: spell(vocabulary.special.bos),
      eos_token: spell(vocabulary.special.eos),
      build_info: `engine ${version}`,
    };
  }),
);

export const slots = get(["/slots"], "What each slot is doing", (exchange) => {
  // Monitors poll this, and must not bring back a model that was unloaded.
  const models = exchange.service.list();
  const named = modelNamed(models, exchange.query.get("model") ?? "");
  if (!(named ? [named] : models).some(isQueriable)) return [];
  return withQueriedModel(exchange, async ({ inference }) =>
    (await inference.slots()).map(({ id, processing, tokens }) => ({
      id,
      n_ctx: inference.facts.contextSize,
      is_processing: processing,
      n_tokens: tokens,
    })),
  );
});

function eraseScope({ query, request: { headers } }: Exchange): EraseScope {
  const scope = query.get("scope") ?? (isLemonadeRequest(headers) ? "memory" : "all");
  if (scope === "memory" || scope === "all") return scope;
  throw invalid("scope", "must be memory or all");
}

const SlotBody = Type.Object({ model: Type.Optional(Type.String()) });

export const slotAction = post(
  ["/slots/:id"],
  "With ?action=erase, forget cached prompts",
  SlotBody,
  (exchange, body) => {
    if (exchange.query.get("action") !== "erase") {
      throw invalid("action", "must be erase: the prompt cache saves and restores by itself");
    }
    const id = /^\d+$/.test(exchange.params.id ?? "") ? Number(exchange.params.id) : Infinity;
    const scope = eraseScope(exchange);
    const erase = async ({ inference }: Internals) => {
      if (id >= inference.facts.parallel)
        throw invalid("id", `must be a slot from 0 to ${inference.facts.parallel - 1}`);
      return { id_slot: id, n_erased: await inference.eraseCache(scope) };
    };
    return withQueriedModel(exchange, erase, body.model);
  },
);
