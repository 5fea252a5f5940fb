import { statSync } from "node:fs";
import { unescape as percentDecode } from "node:querystring";
import { Type } from "@sinclair/typebox";
import type { ModelListing, Service } from "../../serving/service.ts";
import { RequestError } from "../../support/errors.ts";
import { get, post, withAnyModel } from "../http/endpoint.ts";

export const listModels = get(["/v1/models", "/models"], "List the models", ({ service }) => ({
  object: "list",
  data: service.list().flatMap(asListed).map(describe),
}));

// A wildcard, because names such as `Qwen/Qwen3-0.6B` hold a slash.
export const showModel = get(["/v1/models/*"], "Describe one model", ({ service, params }) =>
  describe(modelOrRefusal(service, percentDecode(params["*"] ?? ""))),
);

const Named = Type.Object({ model: Type.String({ minLength: 1 }) });

export const loadModel = post(["/models/load"], "Load a model, and wait until it is ready", Named, (exchange, body) =>
  withAnyModel(exchange, body.model, () => ({ success: true })),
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

export function modelNamed(models: ModelListing[], id: string): ModelListing | undefined {
  return models.find(({ name, aliases }) => name === id || aliases.includes(id));
}

export function modelOrRefusal(service: Service, id: string): ModelListing {
  const model = modelNamed(service.list(), id);
  if (!model) throw new RequestError("not_found", `there is no model ${id}: /v1/models lists them`, "model");
  return model;
}

function asListed(model: ModelListing): ModelListing[] {
  const { listed } = model.about ?? {};
  if (listed === "no") return [];
  return [model, ...(listed === "with aliases" ? model.aliases.map((name) => ({ ...model, name })) : [])];
}

function describe({ name, aliases, path, state, about: { title, description, metadata } = {} }: ModelListing) {
  const created = Math.floor((statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) / 1000);
  return {
    id: name,
    object: "model",
    created,
    owned_by: "engine",
    aliases,
    status: { value: state },
    name: title,
    description,
    meta: metadata && { llamaswap: metadata },
  };
}
