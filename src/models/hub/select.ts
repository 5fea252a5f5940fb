import { basename } from "node:path";
import { modelStem, shardPaths } from "../gguf/shards.ts";

/** The files of a repository that make up one model. */
export type Selection =
  { format: "gguf"; files: string[]; model: string; projector?: string } | { format: "safetensors"; files: string[] };

const PREFERRED = ["Q4_K_M", "Q8_0", "Q4_0"];
const PREFERRED_PROJECTORS = ["F16", "BF16", "Q8_0"];
const QUANTIZATION =
  /(?<=^|[-_./])(?:UD-)?(?:[IT]?Q\d(?:_(?:\d|K|NL|X{0,2}[SML]))*|(?:MX|NV)FP4(?:_MOE)?|B?FP?16|FP?32)(?=[-_./]|$)/g;
/** GGUF files that stand beside a model without being one. */
const COMPANION = /mmproj|^(imatrix|mtp-|dflash-|eagle3-)|[-.]imatrix\.gguf$/i;
const WEIGHTS = /^model(-\d+-of-(\d+))?\.safetensors$/;
const SETTINGS =
  /^([\w.-]+\.json|chat_template\.jinja|additional_chat_templates\/.+|tokenizer\.model|\w+_Pooling\/config\.json)$/;

/** The quantization in a GGUF file's name, or else the name itself. */
export function quantizationOf(path: string): string {
  return modelStem(path).toUpperCase().match(QUANTIZATION)?.at(-1) ?? modelStem(basename(path)).toUpperCase();
}

/** The first shard of each GGUF model that is whole among `paths`. */
export function ggufModels(paths: string[]): string[] {
  return paths
    .filter((path) => path.endsWith(".gguf") && !COMPANION.test(basename(path)) && shardPaths(path)[0] === path)
    .filter((path) => shardPaths(path).every((shard) => paths.includes(shard)))
    .sort((a, b) => a.length - b.length || a.localeCompare(b));
}

export function ggufProjectors(paths: string[]): string[] {
  return paths.filter((path) => /mmproj.*\.gguf$/i.test(basename(path))).sort();
}

/** Chooses a model among a repository's files: a GGUF file that fits, or else a checkpoint to convert. */
export function selectFiles(paths: string[], quantization?: string): Selection | undefined {
  const models = ggufModels(paths);
  const model = quantization ? findQuantization(models, quantization) : preferred(models, PREFERRED);
  if (!model) return selectCheckpoint(paths);
  const projector = preferred(ggufProjectors(paths), PREFERRED_PROJECTORS);
  return { format: "gguf", model, projector, files: [...shardPaths(model), ...(projector ? [projector] : [])] };
}

/** The model of that quantization, which may leave out a `UD-` in front, or of that file name. */
export function findQuantization(models: string[], wanted: string): string | undefined {
  return (
    models.find((path) => quantizationOf(path) === wanted) ??
    models.find((path) => quantizationOf(path) === `UD-${wanted}`) ??
    models.find((path) => modelStem(basename(path)).toUpperCase() === modelStem(wanted))
  );
}

/** The files of a safetensors checkpoint, if it is whole among `paths`. */
export function selectCheckpoint(paths: string[]): Selection | undefined {
  const weights = paths.filter((path) => WEIGHTS.test(path));
  const shards = Number(WEIGHTS.exec(weights[0] ?? "")?.[2] ?? 1);
  const tokenizer = paths.includes("tokenizer.json") || paths.includes("tokenizer.model");
  if (weights.length < shards || !tokenizer || !paths.includes("config.json")) return undefined;
  return { format: "safetensors", files: [...paths.filter((path) => SETTINGS.test(path)), ...weights] };
}

function preferred(paths: string[], order: string[]): string | undefined {
  return order.map((wanted) => findQuantization(paths, wanted)).find(Boolean) ?? paths[0];
}
