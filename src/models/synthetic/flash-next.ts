import { typed } from "../gguf/metadata.ts";
import { type Blueprint, layers, matrix, norm, table, type Weight } from "./blueprint.ts";
import {
  attends,
  deltaNet,
  hybridSettings,
  layerCount,
  type Mtp,
  predictorInput,
  type Qwen35Size,
  sharedExpert,
} from "./qwen35.ts";
import { CONVOLUTION } from "./recurrent.ts";
import { attention, ends, feedForward, type Indexer, indexerSettings, STREAMS } from "./transformer.ts";

export interface FlashNextSize extends Qwen35Size {
  /** The inner width of the small network that gates the residual streams. */
  streamRank: number;
  /** Its `chosen` counts cells, which are chosen in blocks of four. */
  indexer: Indexer;
  /** The layer that reads the n-gram table, and the table's rows for each layer of the model. */
  ngrams: { layer: number; rowsPerLayer: number };
  /** Whether matrices that read the same input are stored as one, as llama.cpp's converter can write them. */
  merged?: boolean;
}

const BLOCK = 4;

/** Pairs and triples of tokens are each hashed to a row in eight ways. The multipliers are any large odd numbers. */
const NGRAM = { longest: 3, headsEach: 8, multipliers: [0x1a2b_3c4d_5e6f, 0x0f1e_2d3c_4b5b, 0x1357_9bdf_2469] };
const NGRAM_HEADS = (NGRAM.longest - 1) * NGRAM.headsEach;

/** The token that resets the n-grams. Generated models never write it. */
const NGRAM_RESET = 0;

/** Qwen3.8-Flash-Next: Qwen3.5's mixture with several residual streams, sparse attention, and a table of n-grams. */
export function flashNext(size: FlashNextSize, tokens: number, mtp: Mtp = "none"): Blueprint {
  const { width, streamRank, indexer, ngrams, merged } = size;
  const wide = STREAMS * width;
  const gate = (name: string, gain = 1, down = matrix(`${name}_down`, [wide, streamRank], STREAMS)) => [
    // The mean of the gated streams has about half the size of each.
    norm(`${name}_norm`, wide, 2 * gain),
    down,
    matrix(`${name}_up`, [streamRank, wide]),
  ];
  const connection = (name: string) =>
    merged
      ? gate(name, 1, matrix(`${name}_down_inject`, [wide, streamRank + STREAMS], STREAMS))
      : [...gate(name), matrix(`${name}_inject`, [wide, STREAMS], STREAMS, "F32")];
  const sparseAttention = [
    ...attention(size, true).filter(({ name }) => name !== "attn_norm.weight"),
    matrix("indexer.q_proj", [width, indexer.heads * indexer.headSize]),
    matrix("indexer.k_proj", [width, indexer.headSize]),
    norm("indexer.q_norm", indexer.headSize),
    norm("indexer.k_norm", indexer.headSize),
  ];
  const ngramLayer = [
    matrix("ple_key", [width, wide]),
    matrix("ple_value", [width, width]),
    ...["key", "query", "conv"].map((name) => norm(`ple_norm_${name}`, wide)),
    matrix("ple_conv1d", [CONVOLUTION, wide], 1, "F32"),
  ];
  const predictor = [
    predictorInput(size),
    norm("nextn.enorm", width),
    norm("nextn.hnorm", wide),
    ...gate("nextn.hc_head", size.confidence),
  ];
  const layer = (index: number): Weight[] => [
    ...connection("hc_attn"),
    ...(attends(size, index) ? sparseAttention : deltaNet(size, merged)),
    ...(index === ngrams.layer ? ngramLayer : []),
    ...connection("hc_ffn"),
    ...feedForward(size),
    ...sharedExpert(size),
    ...(index === size.layers ? predictor : []),
  ];

  const count = layerCount(size, mtp);
  const headRows = Array.from({ length: NGRAM_HEADS }, () =>
    Math.ceil((size.layers * ngrams.rowsPerLayer) / NGRAM_HEADS),
  );
  const ngramSettings = {
    embedding_length_per_layer_input: width / NGRAM_HEADS,
    "ple.layers": [ngrams.layer],
    "ple.ngram_size": NGRAM.longest,
    "ple.heads_per_ngram": NGRAM.headsEach,
    "ple.conv_kernel": CONVOLUTION,
    "ple.eos_token_id": NGRAM_RESET,
    "ple.layer_multipliers": typed.array("u64", NGRAM.multipliers),
    "ple.head_offsets": typed.array(
      "u64",
      headRows.map((rows, head) => rows * head),
    ),
    "ple.head_vocab_sizes": typed.array("u64", headRows),
  };
  const ngramTable = table(
    "per_layer_token_embd",
    width / NGRAM_HEADS,
    headRows.reduce((sum, rows) => sum + rows),
  );
  const hasTrunk = mtp !== "alone";
  return {
    architecture: "qwen4exp",
    settings: {
      ...hybridSettings(size, mtp),
      ...indexerSettings(indexer),
      "attention.compress_ratios": Array.from({ length: count }, (_, index) => (attends(size, index) ? BLOCK : 0)),
      "hyper_connection.count": STREAMS,
      "hyper_connection.low_rank": streamRank,
      ...(hasTrunk && ngramSettings),
    },
    weights: [
      ...ends(size, tokens).filter(({ name }) => name !== "output_norm.weight"),
      ...(hasTrunk ? [ngramTable, ...gate("output_hc", size.confidence)] : []),
      ...layers(count, (index) => (hasTrunk || index === size.layers ? layer(index) : [])),
    ],
  };
}
