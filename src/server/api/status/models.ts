import { statSync } from "node:fs";
import { unescape as percentDecode } from "node:querystring";
import { Type } from "@sinclair/typebox";
import { attempt } from "../../../common/support/attempt.ts";
import { RequestError } from "../../../common/support/errors.ts";
import { abilitiesOf } from "../../../models/summary.ts";
import { modelNamed } from "../../serving/names.ts";
import { type ModelListing, redirected, type Service } from "../../serving/service.ts";
import { type Exchange, get, post } from "../http/endpoint.ts";
import { withModel } from "../http/leases.ts";

export const listModels = get(["/v1/models", "/models"], "List the models", async ({ service }) => ({
  object: "list",
  data: await Promise.all(listedModels(service).map((model) => describe(service, model))),
}));

// A wildcard, because names such as `Qwen/Qwen3-0.6B` hold a slash.
export const showModel = get(["/v1/models/*"], "Describe one model", (exchange) =>
  describe(exchange.service, modelInPath(exchange)),
);

const Named = Type.Object({ model: Type.String({ minLength: 1 }) });

export const loadModel = post(["/models/load"], "Load a model, and wait until it is ready", Named, (exchange, body) =>
  withModel(exchange, body.model, () => ({ success: true })),
);

export const unloadModel = post(
  ["/models/unload"],
  "Unload a model once it is idle",
  Named,
  async ({ service }, body) => {
    await service.unload(body.model);
    return { success: true };
  },
);

/** The model that the wildcard at the end of a route's path names. */
export function modelInPath({ service, params }: Exchange): ModelListing {
  return modelOrRefusal(service, percentDecode(params["*"] ?? ""));
}

export function modelOrRefusal(service: Service, id: string): ModelListing {
  const model = modelNamed(service.list(), redirected(service, id));
  if (!model) throw new RequestError("not_found", `there is no model ${id}: /v1/models lists them`, "model");
  return model;
}

export function listedModels(service: Service): ModelListing[] {
  return withRedirects(service).flatMap((model) => {
    if (model.about?.listed === "no") return [];
    const aliases = model.about?.listed === "with aliases" ? model.aliases : [];
    return [model, ...aliases.map((name) => ({ ...model, name }))];
  });
}

/** The models, and each further name as the model that it now stands for. */
function withRedirects(service: Service): ModelListing[] {
  const models = [...service.list()];
  for (const { name, about } of service.redirects?.names ?? []) {
    const target = attempt(() => modelNamed(models, redirected(service, name)));
    if (target && !models.some((model) => model.name === name)) models.push({ ...target, name, aliases: [], about });
  }
  return models;
}

async function describe(service: Service, { name, aliases, path, state, tags = [], unloadsAt, about }: ModelListing) {
  const { title, description, metadata, unavailable } = about ?? {};
  const summary = await service.summary(name);
  const sizes = summary && {
    n_ctx_train: summary.trainedContext,
    n_embd: summary.embeddingSize,
    n_params: summary.parameters,
    size: summary.bytes,
  };
  const created = Math.floor((statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? summary?.modifiedAt ?? 0) / 1000);
  return {
    id: name,
    object: "model",
    created,
    owned_by: "engine",
    aliases,
    tags,
    status: {
      value: unavailable ? "unavailable" : state,
      reason: unavailable,
      device: summary?.device,
      unloads_at: unloadsAt && Math.round(unloadsAt / 1000),
    },
    context_length: summary?.contextSize,
    capabilities: summary && abilitiesOf(summary),
    name: title,
    description,
    meta: (sizes ?? metadata) && { ...sizes, llamaswap: metadata },
  };
}
