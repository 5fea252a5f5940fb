import { Type } from "@sinclair/typebox";
import { abilitiesOf, type ModelSummary } from "../../../models/summary.ts";
import type { ModelListing, Service } from "../../serving/service.ts";
import { get, post } from "../http/endpoint.ts";
import { optional } from "../http/schema.ts";
import { listedModels, modelOrRefusal } from "../status/models.ts";

/** The expiry of a model that is kept for ever. Ollama also reports a date some centuries ahead. */
const NEVER = "2300-01-01T00:00:00Z";

export const tags = get(["/api/tags"], "List the models, in Ollama's dialect", async ({ service }) => ({
  models: await Promise.all(listedModels(service).map(async (model) => (await describe(service, model)).entry)),
}));

export const ps = get(["/api/ps"], "The models in memory, in Ollama's dialect", async ({ service }) => {
  const loaded = service.list().filter(({ state }) => state === "loaded");
  const entries = loaded.map(async (model) => {
    const { entry, summary } = await describe(service, model);
    return {
      ...entry,
      expires_at: model.unloadsAt ? new Date(model.unloadsAt).toISOString() : NEVER,
      size_vram: summary?.device && summary.device !== "CPU" ? entry.size : 0,
      context_length: summary?.contextSize,
    };
  });
  return { models: await Promise.all(entries) };
});

/** Older clients send `name` in place of `model`. */
export const NAME_FIELDS = optional({ model: Type.String(), name: Type.String() });

export const show = post(
  ["/api/show"],
  "Describe a model, in Ollama's dialect",
  Type.Object(NAME_FIELDS),
  async ({ service }, body) => {
    const name = body.model || body.name || "";
    const { entry, summary } = await describe(service, service.lookUp(name) ?? modelOrRefusal(service, name));
    const { architecture = "unknown", template = "", parameters, contextSize, embeddingSize } = summary ?? {};
    return {
      modelfile: "",
      parameters: contextSize ? `num_ctx ${contextSize}` : "",
      template,
      details: entry.details,
      capabilities: entry.capabilities,
      modified_at: entry.modified_at,
      model_info: {
        "general.architecture": architecture,
        "general.basename": entry.name,
        "general.parameter_count": parameters,
        // Clients size their prompts by this, so it is what a request may hold and not what the model was trained on.
        [`${architecture}.context_length`]: contextSize,
        [`${architecture}.embedding_length`]: embeddingSize,
      },
    };
  },
);

async function describe(service: Service, { name, path, about }: ModelListing) {
  const summary = await service.summary(name);
  const { bytes = 0, modifiedAt = 0 } = summary ?? {};
  const entry = {
    name,
    model: name,
    modified_at: new Date(modifiedAt).toISOString(),
    size: bytes,
    // This digest tells models and their versions apart without reading the weights.
    digest: Bun.SHA256.hash(`${path} ${bytes} ${modifiedAt}`, "hex"),
    details: detailsOf(summary),
    unavailable: about?.unavailable,
    capabilities: summary ? abilitiesOf(summary) : ["completion", "tools"],
  };
  return { entry, summary };
}

function detailsOf({ format, architecture = "", parameters, tensorType = "" }: Partial<ModelSummary> = {}) {
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
  return {
    parent_model: "",
    format: format ?? "",
    family: architecture,
    families: architecture ? [architecture] : [],
    parameter_size: parameters ? compact.format(parameters) : "",
    quantization_level: tensorType,
  };
}
