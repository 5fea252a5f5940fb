import { UsageError, UserError } from "../../common/support/errors.ts";
import { type Entries, type GgufValue, typed } from "../gguf/metadata.ts";
import { elementCount } from "../gguf/tensor-types.ts";
import { type TensorSource, writeGguf } from "../gguf/write.ts";
import { HADAMARD_BLOCK, HADAMARD_STAMP, weightKind } from "../hadamard/stamp.ts";
import { FILE_TYPES } from "../quantize/types.ts";
import type { Setting, Weight } from "./blueprint.ts";
import { fitted, uniform } from "./mixes.ts";
import { Noise, type WeightType } from "./noise.ts";
import { SHAPES, type Shape, type ShapeName } from "./shapes.ts";
import { skewed } from "./skew.ts";
import { CHATML, MARKERS, Vocabulary } from "./vocabulary.ts";

export interface SyntheticOptions {
  /** A GGUF file to take the tokenizer from. By default, a few hundred byte-level tokens. */
  vocabulary?: string;
  /** A chat template's text. By default the vocabulary's own, else ChatML. */
  template?: string;
  /** Tokens to add. A tiny model also gets each `<|name|>` of its template. */
  controlTokens?: string[];
  /** Gives a real model's shape fewer layers. An MTP layer is not counted, and is kept. */
  layers?: number;
  /** One type for all matrices. By default they have the shape's own types. */
  type?: WeightType;
  /** The type of the output matrix, or of a tied embedding. */
  headType?: WeightType;
  /** Stamps Q4_0 weights as Hadamard-rotated. They need no actual rotation, since rotated noise is still noise. */
  hadamard?: boolean;
  /** How many times larger a router's largest row is than its smallest. Above 1, some experts are chosen more often. */
  skew?: number;
  seed?: number;
}

/** Above this many tokens, a tiny model's embedding is quantized: in floats it would take hundreds of megabytes. */
const LARGE_VOCABULARY = 10_000;

/** Writes a model with seeded random weights. The same options give the same bytes. */
export async function writeSynthetic(path: string, name: ShapeName, options: SyntheticOptions = {}): Promise<void> {
  const { entries, tensors } = await syntheticContents(name, options);
  await writeGguf(path, entries, tensors);
}

/** The metadata and the tensors of such a model. No weight is drawn until a tensor's chunks are read. */
export async function syntheticContents(name: ShapeName, options: SyntheticOptions = {}) {
  const shape: Shape = SHAPES[name];
  const { type = shape.type, layers, hadamard = false, seed = 1 } = options;
  if (layers !== undefined) checkLayers(name, layers);
  const mix = typeof type === "object" ? type : uniform(type ?? "F32");
  const vocabulary = await vocabularyOf(shape, options);
  const { architecture, settings, weights, extra = [] } = shape.blueprint(vocabulary.size, layers);

  const tied = !weights.some((weight) => weight.name === "output.weight");
  const head = tied ? "token_embd.weight" : "output.weight";
  const tableType = (usual: WeightType) =>
    vocabulary.size > LARGE_VOCABULARY && !shape.real && usual.startsWith("F") ? "Q8_0" : usual;
  const { headType = hadamard ? (tied ? "Q8_0" : "Q6_K") : tableType(mix.head) } = options;
  if (hadamard && (type !== "Q4_0" || headType === "Q4_0")) {
    throw new UserError("the Hadamard stamp is for Q4_0 weights under a head of another type: set --type Q4_0 alone");
  }

  const noise = new Noise(seed);
  const tensors = weights.map((weight) => {
    if (weight.name === head) {
      const source = sourceOf(weight, headType, noise);
      // With these rows zeroed, a tiny model writes only printable text, and only a grammar or a bias makes it stop.
      return shape.real || tied ? source : withoutRows(source, vocabulary.unprintable());
    }
    if (weight.name === "token_embd.weight") return sourceOf(weight, tableType(mix.embedding), noise);
    const layer = Number(weight.name.split(".")[1]);
    const layerType = mix.typeOf(weightKind(weight.name), layer, Number(settings.block_count));
    // A mix of types uses small pools: it needs one for each type and row length, and large ones would total gigabytes.
    return skewed(sourceOf(weight, layerType, noise, mix === type), options.skew ?? 1);
  });

  const own = vocabulary.entries.find(([key]) => key === "tokenizer.chat_template")?.[1];
  const template = options.template === undefined && own ? own : typed.string(options.template ?? CHATML);
  const entries: Entries = [
    ["general.architecture", typed.string(architecture)],
    ["general.name", typed.string(`synthetic ${name}`)],
    ["general.file_type", typed.u32(FILE_TYPES[mix.label])],
    ...Object.entries(settings).map(([key, value]): Entries[number] => [`${architecture}.${key}`, valueFor(value)]),
    ...extra,
  ];
  if (architecture !== "clip") entries.push(...vocabulary.entries, ["tokenizer.chat_template", template]);
  if (hadamard) entries.push([HADAMARD_STAMP, typed.u32(HADAMARD_BLOCK)]);
  return { entries, tensors };
}

function checkLayers(name: ShapeName, layers: number): void {
  const { real }: Shape = SHAPES[name];
  if (!real) throw new UsageError(`--layers shortens a real shape, and ${name} is one for tests: leave the flag out`);
  if (!Number.isInteger(layers) || layers < 1 || layers > real.layers) {
    throw new UsageError(`${name} has ${real.layers} layers: give --layers a whole number from 1 to that`);
  }
}

async function vocabularyOf(shape: Shape, options: SyntheticOptions): Promise<Vocabulary> {
  const { template = "", controlTokens = [] } = options;
  const vocabulary = options.vocabulary ? await Vocabulary.read(options.vocabulary) : Vocabulary.small();
  const implied = shape.real ? [] : [...Object.values(MARKERS), ...(template.match(/<\|\w+\|>/g) ?? [])];
  vocabulary.addControlTokens([...implied, ...controlTokens]);
  if (shape.real?.tokens) vocabulary.padTo(shape.real.tokens);
  for (const [role, text] of Object.entries(shape.roles ?? {})) vocabulary.assign(role, text);
  return vocabulary;
}

function valueFor(setting: Setting): GgufValue {
  if (typeof setting === "string") return typed.string(setting);
  if (typeof setting === "boolean") return typed.bool(setting);
  if (typeof setting === "number") return Number.isInteger(setting) ? typed.u32(setting) : typed.f32(setting);
  if (Array.isArray(setting)) return typed.array(setting.every(Number.isInteger) ? "i32" : "f32", setting);
  return setting;
}

function sourceOf(weight: Weight, modelType: WeightType, noise: Noise, smallPool = false): TensorSource {
  const { name, shape } = weight;
  const count = elementCount(shape);
  if (weight.kind === "computed") {
    const values = () => Array.from({ length: count }, (_, at) => weight.at(at));
    const { type = "F32" } = weight;
    return {
      name,
      shape,
      type,
      chunks: () => [type === "I32" ? new Int32Array(values()) : new Float32Array(values())],
    };
  }
  const type = weight.type ?? fitted(modelType, shape[0] ?? 1);
  return { name, shape, type, chunks: () => noise.slices(name, type, count, weight.deviation, smallPool) };
}

/** The same matrix with some rows zeroed. Zero bytes are zero weights in every type. */
function withoutRows(source: TensorSource, rows: number[]): TensorSource {
  async function* chunks() {
    const data = Buffer.from(Bun.concatArrayBuffers(await Array.fromAsync(source.chunks())));
    const rowBytes = data.length / elementCount(source.shape.slice(1));
    for (const row of rows) data.fill(0, row * rowBytes, (row + 1) * rowBytes);
    yield data;
  }
  return { ...source, chunks };
}
