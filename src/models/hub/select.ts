import { basename, dirname } from "node:path";
import { modelStem, shardPaths } from "../gguf/shards.ts";

/** The files of a repository that make up one model. */
export type Selection =
  { format: "gguf"; files: string[]; model: string; projector?: string } | { format: "safetensors"; files: string[] };

const PREFERRED = ["Q4_K_M", "Q8_0", "Q4_0"];
const PREFERRED_PROJECTORS = ["F16", "BF16", "Q8_0"];
/** Matches a quantization in a file name. The ROCmFPX fork appends its own suffixes, as in `Q4_0_ROCMFP4_FAST`. */
const QUANTIZATION =
  /(?<=^|[-_./])(?:UD-)?(?:[IT]?Q\d(?:_(?:\d|K|NL|X{0,2}[SML]))*(?:_ROCM(?:FP4|FPX|I4)(?:_(?:FAST|LEAN|COHERENT|STRIX))*)?|(?:MX|NV)FP4(?:_MOE)?|B?FP?16|FP?32)(?=[-_./]|$)/g;
/** Files that hold no language model. macOS keeps a file's attributes in a `._NAME` beside it. */
const NO_MODEL = /mmproj|^(\.|imatrix)|[-.]imatrix\.gguf$/i;
const DRAFTER = /^mtp[-_.]|(^|[-_.])(dflash\d?|dspark|eagle-?3)[-_.]/i;
const DRAFTER_FOLDER = /(^|\/)(mtp|dflash\d?|dspark|eagle-?3|draft(er)?s?)\//i;
/** A main model can have these words in its name too, so such a file is not excluded, only chosen last. */
const PERHAPS_DRAFTER = /(^|[-_./])(mtp|draft(er)?)[-_./]/i;
/** The usual names of a checkpoint's weights, for one whose index is not at hand. Qwen repeats the extension. */
const WEIGHTS = /^model(?:\.safetensors)?(-\d+-of-(\d+))?\.safetensors$/;
const SETTINGS =
  /^([\w.-]+\.json|chat_template\.jinja|additional_chat_templates\/.+|tokenizer\.model|\w+_Pooling\/config\.json)$/;

/** The quantization in a GGUF file's name, or else the name itself. */
export function quantizationOf(path: string): string {
  return modelStem(path).toUpperCase().match(QUANTIZATION)?.at(-1) ?? modelStem(basename(path)).toUpperCase();
}

/** The first shard of each GGUF model or drafter whose shards are all in `paths`. */
export function ggufModels(paths: string[]): string[] {
  return paths
    .filter((path) => path.endsWith(".gguf") && !NO_MODEL.test(basename(path)) && shardPaths(path)[0] === path)
    .filter((path) => shardPaths(path).every((shard) => paths.includes(shard)))
    .sort((a, b) => a.length - b.length || a.localeCompare(b));
}

/** Whether a GGUF file's name marks it as a projector, an importance matrix or a drafter, and not a model. */
export function isCompanion(name: string): boolean {
  return NO_MODEL.test(name) || DRAFTER.test(name);
}

/** The models among `paths` that can be served by themselves. */
export function mainModels(paths: string[]): string[] {
  return ggufModels(paths).filter((path) => !isCompanion(basename(path)) && !DRAFTER_FOLDER.test(path));
}

export function ggufProjectors(paths: string[]): string[] {
  return paths.filter((path) => /^(?!\.).*mmproj.*\.gguf$/i.test(basename(path))).sort();
}

/**
 * Chooses a model among a repository's files: a GGUF file that fits, or else a checkpoint to convert. `shards` are the
 * files that a checkpoint's index names.
 */
export function selectFiles(paths: string[], quantization?: string, shards?: string[]): Selection | undefined {
  const model = chooseModel(paths, quantization);
  if (!model) return selectCheckpoint(paths, shards);
  const projector = projectorOf(model, paths);
  return { format: "gguf", model, projector, files: [...shardPaths(model), ...(projector ? [projector] : [])] };
}

/** The model with that quantization or file name, or else the preferred one. Only a file name selects a drafter. */
export function chooseModel(paths: string[], wanted?: string): string | undefined {
  const models = mainModels(paths);
  const certain = models.filter((path) => !PERHAPS_DRAFTER.test(path));
  if (!wanted) return preferred(certain, PREFERRED) ?? preferred(models, PREFERRED);
  const named = (path: string) => modelStem(basename(path).toLowerCase()) === modelStem(wanted.toLowerCase());
  return findQuantization(certain, wanted) ?? findQuantization(models, wanted) ?? ggufModels(paths).find(named);
}

/** Finds a model's projector in its folder or the nearest one above, or else in a folder that holds no other model. */
function projectorOf(model: string, paths: string[]): string | undefined {
  const projectors = ggufProjectors(paths);
  for (let folder = dirname(model); ; folder = dirname(folder)) {
    const here = projectors.filter((path) => dirname(path) === folder);
    if (here.length > 0) return preferred(here, PREFERRED_PROJECTORS);
    if (folder === ".") break;
  }
  const models = ggufModels(paths);
  const unclaimed = projectors.filter((path) => !models.some((other) => other.startsWith(`${dirname(path)}/`)));
  return preferred(unclaimed, PREFERRED_PROJECTORS);
}

/** Finds the file with that quantization. `Q4_K_XL` also finds `UD-Q4_K_XL`. */
function findQuantization(paths: string[], wanted: string): string | undefined {
  return (
    paths.find((path) => quantizationOf(path) === wanted) ??
    paths.find((path) => quantizationOf(path) === `UD-${wanted}`)
  );
}

/** The files of a safetensors checkpoint, if `paths` has all that it needs. */
export function selectCheckpoint(paths: string[], indexed?: string[]): Selection | undefined {
  // As in `transformers`, a whole file wins over an index that an earlier save left behind.
  const named = paths.includes("model.safetensors") ? ["model.safetensors"] : indexed;
  const weights = paths.filter((path) => named?.includes(path) ?? WEIGHTS.test(path));
  const shards = named?.length ?? Number(WEIGHTS.exec(weights[0] ?? "")?.[2] ?? 1);
  const tokenizer = paths.includes("tokenizer.json") || paths.includes("tokenizer.model");
  if (weights.length < shards || !tokenizer || !paths.includes("config.json")) return undefined;
  return { format: "safetensors", files: [...paths.filter((path) => SETTINGS.test(path)), ...weights] };
}

function preferred(paths: string[], order: string[]): string | undefined {
  return order.map((wanted) => findQuantization(paths, wanted)).find(Boolean) ?? paths[0];
}
