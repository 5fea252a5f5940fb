// Ollama converts many models itself, and changes those files as it loads them. Without that, some fail to load and some
// are wrong. The signs below are those by which Ollama's `llama/compat` knows them.
import substitutes from "../../../config/ollama-substitutes.json";
import { messageOf } from "../../common/support/errors.ts";
import { factsOf } from "../facts.ts";
import type { Metadata } from "../gguf/metadata.ts";
import { type Gguf, readGguf } from "../gguf/read.ts";
import { Untranslatable } from "./go-expression.ts";
import { jinjaOf } from "./go-template.ts";
import type { OllamaModel } from "./store.ts";

/** A model is right with these values of `--override-kv` and this Jinja template, or else cannot be served. */
export type Vetted = { kind: "right"; overrides: string[]; template?: string } | { kind: "wrong"; why: string };

const OWN_ARCHITECTURES = [
  "gptoss",
  "qwen25vl",
  "glm4moelite",
  "deepseekocr",
  "glmocr",
  "olmo3",
  "nemotron_h_omni",
  "mllama",
];

/** Vision and audio encoders inside the model's file, its MTP head, and tensors that llama.cpp names otherwise. */
const OWN_TENSORS = /^(v|a|mm|mtp|model\.vision_tower|dense\.0)\.|\.(ssm_dt$|attn_g\.|ffn_latent_in|per_expert_scale$)/;

/** For each architecture, the keys that only Ollama's converter writes. */
const OWN_KEYS: Record<string, RegExp> = {
  qwen35: /^(vision\.|image_token_id|ssm\.v_head_reordered|rope\.mrope_interleaved)/,
  qwen35moe: /^(vision\.|image_token_id|ssm\.v_head_reordered|rope\.mrope_interleaved)/,
  mistral3: /^rope\.scaling(\.beta_fast|\.mscale_all_dim|_beta)/,
  laguna: /^rope\.swa\./,
};

/** What Ollama uses for a model that has no template of any kind. */
const BARE_TEMPLATE = "{{ .Prompt }}";

const LLAMA_3_END_OF_TURN = { id: 128_009, text: "<|eot_id|>" };

export async function vet(model: OllamaModel): Promise<Vetted> {
  try {
    // Every model is vetted at each start, so a vocabulary is read only where it matters.
    const header = await readGguf(model.path, { vocabulary: false });
    const gguf = needsVocabulary(header) ? await readGguf(model.path) : header;
    const wrong = (cause: string): Vetted => ({ kind: "wrong", why: `${cause}: ${advice(model, gguf)}` });
    if (isOwnFormat(gguf) || (await hasUntypedProjector(model)))
      return wrong("its file is in a form that only Ollama reads");
    const overrides = repairsOf(gguf);
    if (gguf.metadata.string("tokenizer.chat_template")?.trim()) return { kind: "right", overrides };
    if (model.renderer) return wrong("its chat template is code inside Ollama");
    try {
      return { kind: "right", overrides, template: jinjaOf(model.template ?? BARE_TEMPLATE) };
    } catch (error) {
      if (error instanceof Untranslatable) return wrong(`engine cannot read "${error.message}" in its Go template`);
      throw error;
    }
  } catch (error) {
    return { kind: "wrong", why: messageOf(error) };
  }
}

function needsVocabulary({ metadata }: Gguf): boolean {
  const isUnigram = metadata.string("tokenizer.ggml.model") === "t5";
  return isUnigram || lacksPreTokenizer(metadata) || metadata.string("general.architecture") === "gemma3";
}

/** llama.cpp then splits words by rules of its own, and the model gets tokens that it was not trained on. */
function lacksPreTokenizer(metadata: Metadata): boolean {
  const isBpe = metadata.string("tokenizer.ggml.model") === "gpt2";
  return isBpe && ["", "default"].includes(metadata.string("tokenizer.ggml.pre") ?? "");
}

function isOwnFormat({ metadata, tensors }: Gguf): boolean {
  const architecture = metadata.string("general.architecture") ?? "";
  const tensor = (name: string) => tensors.find((each) => each.name === `${name}.weight`);
  const rows = (name: string) => tensor(name)?.shape[1];
  const ownKey = Object.hasOwn(OWN_KEYS, architecture) ? OWN_KEYS[architecture] : undefined;
  const characterMap = metadata.get("tokenizer.ggml.precompiled_charsmap");
  return [
    OWN_ARCHITECTURES.includes(architecture),
    tensors.some(({ name }) => OWN_TENSORS.test(name)),
    metadata.keys().some((key) => ownKey?.test(key.slice(architecture.length + 1))),
    architecture.startsWith("qwen3vl") && !metadata.has(`${architecture}.rope.dimension_sections`),
    architecture === "lfm2" && tensor("output_norm") && !tensor("token_embd_norm"),
    architecture === "gemma3" && metadata.length("tokenizer.ggml.tokens") !== rows("token_embd"),
    architecture === "gemma3n" && rows("per_layer_token_embd") !== rows("token_embd"),
    characterMap?.type === "array" && characterMap.of === "string",
  ].some(Boolean);
}

/** The oldest LLaVA projectors do not say what kind they are. */
async function hasUntypedProjector({ projector }: OllamaModel): Promise<boolean> {
  return (
    projector !== undefined &&
    !(await readGguf(projector)).metadata.keys().some((key) => key.endsWith(".projector_type"))
  );
}

function repairsOf({ metadata }: Gguf): string[] {
  const architecture = metadata.string("general.architecture");
  const tokenizer = metadata.string("tokenizer.ggml.model");
  const lacksPre = lacksPreTokenizer(metadata);
  const isLlama3 = () => metadata.array("tokenizer.ggml.tokens")?.[LLAMA_3_END_OF_TURN.id] === LLAMA_3_END_OF_TURN.text;
  if (architecture === "llama" && lacksPre && isLlama3()) return ["tokenizer.ggml.pre=str:llama-bpe"];
  if (architecture === "qwen2" && lacksPre) return ["tokenizer.ggml.pre=str:qwen2"];
  if (architecture === "gemma4" && tokenizer === "llama") return ["tokenizer.ggml.model=str:gemma4"];
  if (architecture !== "gemma3") return [];

  const isStretched = (metadata.number("gemma3.context_length") ?? 0) >= 131_072;
  const wanted = {
    "attention.layer_norm_rms_epsilon": "float:1e-6",
    "rope.freq_base": `float:${metadata.number("gemma3.rope.global.freq_base") ?? 1_000_000}`,
    "rope.freq_base_swa": `float:${metadata.number("gemma3.rope.local.freq_base") ?? 10_000}`,
    ...(isStretched && { "rope.scaling.type": "str:linear", "rope.scaling.factor": "float:8" }),
  };
  return Object.entries(wanted).flatMap(([key, value]) =>
    metadata.has(`gemma3.${key}`) ? [] : `gemma3.${key}=${value}`,
  );
}

/** A model of Ollama's own library gets the repository of the same name and, within a quarter, the same size. */
function advice({ name }: OllamaModel, gguf: Gguf): string {
  const [family = ""] = name.split(":");
  const billions = factsOf(gguf).parameters / 1e9;
  const distance = ({ billions: size }: { billions: number }) => Math.abs(Math.log(size / billions));
  const [nearest] = substitutes.filter((each) => each.family === family).sort((a, b) => distance(a) - distance(b));
  if (nearest && distance(nearest) < Math.log(1.25)) return `run engine pull ${nearest.repository} instead`;
  return `find it on Hugging Face with engine search ${family.split("/").at(-1)}`;
}
