import type { Pointer } from "bun:ffi";
import type { Grammar } from "../../common/inference/generation.ts";
import type { LoadedFacts } from "../../common/inference/inference.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { VocabularyTable } from "../../common/inference/vocabulary.ts";
import type { ExpertCacheSize } from "../../models/experts.ts";
import { cString } from "../library.ts";
import type { Core } from "./core.ts";
import { encodeOptions, grammarOptions } from "./options.ts";

export interface ModelOptions
  extends Partial<
    Pick<
      ModelSettings,
      "gpuLayers" | "tensorOverrides" | "metadataOverrides" | "adapters" | "mmap" | "mlock" | "lazy" | "split"
    >
  > {
  path: string;
  /** ggml names of the devices that take layers; none runs on the CPU. */
  devices: string[];
  /** `sizes` reads the header alone, for a memory estimate; `vocabulary` reads the vocabulary alone. */
  only?: "sizes" | "vocabulary";
  /** Also load the multi-token prediction layers. */
  mtp?: boolean;
  /** Leaves a mixture's experts in the file. `streams` is how many whole layers of them the cache has room for. */
  cachedExperts?: { bytes: number; streams: number };
}

export interface NativeModelFacts extends Pick<VocabularyTable, "special" | "adds">, Pick<LoadedFacts, "templates"> {
  vocabularySize: number;
  trainedContext: number;
  /** Of a layer's input. */
  width: number;
  /** Of the model's last hidden state, which holds every stream where there are hyper-connections. */
  embeddingSize: number;
  /** 0 if the model has no sliding window. */
  slidingWindow: number;
  /** Whether some or all layers keep a recurrent state. */
  recurrent: boolean;
  /** False for encoder-decoder and diffusion models. */
  autoregressive: boolean;
  /** Zeros if all of its experts are in memory. */
  expertCache: ExpertCacheSize;
}

const ALL_LAYERS = 9999;

/** `LLAMA_SPLIT_MODE_ROW`. */
const BY_ROWS = 2;

/** A model's weights and vocabulary. */
export class Model {
  readonly facts: NativeModelFacts;

  static load(core: Core, options: ModelOptions): Model {
    return new Model(core, core.pointer(core.call.engine_model_load(core.parameters("model", nativeOptions(options)))));
  }

  /** Another thread may wrap the same `pointer`, to tokenize. */
  constructor(
    readonly core: Core,
    readonly pointer: Pointer,
  ) {
    this.facts = JSON.parse(core.text(core.call.engine_model_facts(pointer)));
  }

  vocabulary(): VocabularyTable {
    const { vocabularySize: size, special, adds } = this.facts;
    const reply = this.core.bytes(this.core.call.engine_vocabulary(this.pointer));
    const flagsAt = 4 * (size + 1);
    const offsets = new Uint32Array(reply.buffer.slice(0, flagsAt));
    return { offsets, flags: reply.slice(flagsAt, flagsAt + size), bytes: reply.slice(flagsAt + size), special, adds };
  }

  /** The tokens of `text` alone. With `special`, the spelling of a control token becomes that token. */
  tokenize(text: string, special: boolean): number[] {
    const bytes = cString(text);
    const status = this.core.call.engine_tokenize(this.pointer, bytes, bytes.length - 1, Number(special));
    return Array.from(this.core.integers(status));
  }

  /** The tokens that this model expects before and after a text. */
  frame(): { before: number[]; after: number[] } {
    const { adds, special } = this.facts;
    const last = adds.eos ? special.eos : adds.sep ? special.sep : undefined;
    return {
      before: adds.bos && special.bos !== undefined ? [special.bos] : [],
      after: last === undefined ? [] : [last],
    };
  }

  /** Throws a `NativeError` if the grammar is broken. A sampler that is made next finds its slow parts compiled. */
  async checkGrammar(grammar: Grammar): Promise<void> {
    const options = encodeOptions(grammarOptions(grammar));
    const isCompiling = () => this.core.text(this.core.call.engine_grammar_check(this.pointer, options)) !== "";
    for (let pause = 1; isCompiling(); pause = Math.min(1.25 * pause, 50)) await Bun.sleep(pause);
  }

  [Symbol.dispose](): void {
    this.core.call.engine_model_free(this.pointer);
  }
}

function nativeOptions(options: ModelOptions) {
  const { only, tensorOverrides = [], cachedExperts, mlock = false } = options;
  // llama.cpp would read all of a mapped file ahead, and lock its experts with the rest.
  const mmap = only !== "sizes" && options.mmap !== false && !cachedExperts;
  // Our patch takes its settings as overrides, since llama.cpp's parameters have no place for them.
  const metadataOverrides = [
    ...Object.entries(cachedExperts ?? {}).map(([name, value]) => ({
      key: `engine.expert_cache.${name}`,
      type: "int",
      value: `${value}`,
    })),
    ...(options.metadataOverrides ?? []),
  ];
  const adapters = only ? [] : (options.adapters ?? []);
  return {
    path: options.path,
    device: options.devices,
    n_gpu_layers: options.devices.length === 0 ? 0 : (options.gpuLayers ?? ALL_LAYERS),
    override_pattern: tensorOverrides.map((override) => override.slice(0, override.lastIndexOf("="))),
    override_buffer: tensorOverrides.map((override) => override.slice(override.lastIndexOf("=") + 1)),
    metadata_key: metadataOverrides.map(({ key }) => key),
    metadata_type: metadataOverrides.map(({ type }) => type),
    metadata_value: metadataOverrides.map(({ value }) => value),
    adapter: adapters.map(({ path }) => path),
    adapter_scale: adapters.map(({ scale }) => scale),
    no_alloc: only === "sizes",
    vocab_only: only === "vocabulary",
    load_mtp: options.mtp,
    // Newer versions take one mode, whose default suits the device; older ones take the two flags.
    load_mode: mmap && !mlock ? undefined : Number(mmap) + (mlock && !only ? 2 : 0),
    use_mmap: mmap,
    use_mlock: mlock && !only,
    lazy_mode: options.lazy === undefined ? undefined : options.lazy ? 2 : 0,
    split_mode: options.split?.mode === "row" && options.devices.length > 1 ? BY_ROWS : undefined,
    tensor_split: options.split?.shares,
  };
}
