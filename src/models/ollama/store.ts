import { existsSync } from "node:fs";
import { join } from "node:path";
import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { messageOf } from "../../common/support/errors.ts";
import { isObject, type JsonObject } from "../../common/support/json.ts";
import { log } from "../../common/support/log.ts";
import { userPath } from "../../common/support/paths.ts";
import { readStoredJson } from "../../common/support/stored-json.ts";

/** A model that Ollama has downloaded. Its files stay where they are. */
export interface OllamaModel {
  name: string;
  path: string;
  projector?: string;
  adapters: string[];
  system?: string;
  /** Its chat template, in Go's language. */
  template?: string;
  /** Set if its prompts are written by code inside Ollama. */
  renderer?: string;
  /** Its Modelfile's `PARAMETER` lines. */
  parameters: JsonObject;
}

const Layer = Type.Object({
  mediaType: Type.String(),
  digest: Type.String({ pattern: "^sha256[:-][0-9a-fA-F]{64}$" }),
});
const Manifest = Type.Object({ config: Type.Optional(Layer), layers: Type.Array(Layer) });

/** The user's own folder, and that of the service which Ollama's Linux installer sets up. */
export function ollamaFolders(): string[] {
  const { OLLAMA_MODELS: given } = process.env;
  return given ? [userPath(given)] : [userPath("~/.ollama/models"), "/usr/share/ollama/.ollama/models"];
}

/** Ollama's models that are one GGUF file. Its cloud models have no local weights, and its MLX models are not GGUF. */
export async function ollamaModels(): Promise<OllamaModel[]> {
  const models: OllamaModel[] = [];
  const skip = (error: unknown) => log.warn(`skipping some of Ollama's models: ${messageOf(error)}`);
  for (const folder of ollamaFolders().filter((each) => existsSync(join(each, "manifests")))) {
    const places = await Array.fromAsync(new Bun.Glob("*/*/*/*").scan(join(folder, "manifests"))).catch(skip);
    for (const place of places?.sort() ?? []) {
      const model = await readModel(folder, place).catch(skip);
      if (model) models.push(model);
    }
  }
  return models;
}

/** `place` is the manifest's path under `manifests`. */
async function readModel(folder: string, place: string): Promise<OllamaModel | undefined> {
  const manifest = await readStoredJson(join(folder, "manifests", place));
  if (!Value.Check(Manifest, manifest)) return undefined;
  const pathOf = ({ digest }: { digest: string }) => join(folder, "blobs", digest.replace(":", "-"));
  const blobs = (kind: string) =>
    manifest.layers.filter(({ mediaType }) => mediaType === `application/vnd.ollama.image.${kind}`).map(pathOf);
  const [path] = blobs("model");
  const [system] = blobs("system");
  const [template] = blobs("template");
  const [params] = blobs("params");
  if (!path || !existsSync(path)) return undefined;
  const parameters = params && (await readStoredJson(params));
  const config = manifest.config && (await readStoredJson(pathOf(manifest.config)));
  const [host, namespace, model, tag] = place.split(/[/\\]/);
  return {
    name: `${host}/${namespace}/${model}:${tag}`.replace(/^registry\.ollama\.ai\/(library\/)?/, ""),
    path,
    projector: blobs("projector")[0],
    adapters: blobs("adapter"),
    system: system && (await Bun.file(system).text()),
    template: template && (await Bun.file(template).text()),
    renderer: isObject(config) && config.renderer ? `${config.renderer}` : undefined,
    parameters: isObject(parameters) ? parameters : {},
  };
}
