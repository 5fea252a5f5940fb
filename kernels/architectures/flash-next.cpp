// Qwen3.8-Flash-Next on our memory: its delta nets in place, and its sparse attention over the one pool.
#include "delta-memory.h"
#include "llama-impl.h"
#include "models/models.h"
#include "ngram-rows.h"
#include "pooled-cache.h"
#include "sparse-architecture.h"
#include "steps.h"
#include "weight-parts.h"

namespace engine {
namespace {

/**
 * Each names a layer's tensor, and the first two also their `SparseRows::blocks`: the indexer's key for each cell, and
 * for each block the mean of those. The last is the input of the convolution that follows the n-gram table.
 */
enum Kind { CELL_KEYS, BLOCK_KEYS, NGRAM_HISTORY };

bool lay_out(SparseRows& rows, const llama_kv_cache& cache, const llama_memory_params& params) {
    const llama_hparams& hparams = rows.model.hparams;
    if (hparams.dsv4_hc_mult != STREAMS || hparams.indexer_kpool == 0) return false;
    rows.add_blocks(1);
    rows.add_blocks(hparams.indexer_kpool);
    const std::vector<uint32_t> layers = cache.get_layer_ids();
    for (const uint32_t layer : layers) {
        if (hparams.dsv4_compress_ratios[layer] == 0) return false;
        for (const Kind kind : {CELL_KEYS, BLOCK_KEYS}) {
            rows.add_tensor(layer, kind, unquantized(params.type_k), hparams.indexer_head_size,
                            {&rows.blocks[kind].pool});
        }
    }
    for (uint32_t layer = 0; layer < hparams.n_layer() && params.ctx_type != LLAMA_CONTEXT_TYPE_MTP; ++layer) {
        if (!hparams.is_ple(layer)) continue;
        rows.add_recent((hparams.ple_conv_kernel - 1) * hparams.ple_ngram_size, false);
        rows.add_tensor(layer, NGRAM_HISTORY, GGML_TYPE_F32, STREAMS * hparams.n_embd, {&rows.recent[0].pool});
    }
    rows.allocate();
    return !layers.empty() && std::all_of(layers.begin(), layers.end(), [&](uint32_t layer) {
        return can_attend_sparsely(hparams, rows.tensor(layer, BLOCK_KEYS), cache.get_k_storage(layer), params.type_v);
    });
}

class Graph : public llama_model_qwen4exp::graph {
  public:
    Graph(const llama_model& model, const llm_graph_params& params) : graph(model, params, no_build{}) {
        add_attention_inputs();
        if (params.gtype == LLM_GRAPH_TYPE_DECODER_MTP) {
            build_mtp_head();
        } else {
            build_model();
        }
    }

  private:
    const PooledContext& memory = *PooledContext::of(mctx);
    SparseInput& input = memory.add_input_to(*this);
    const SparseRows& rows = input.rows;
    const StreamBuilder streams{step_builder(*this)};
    const uint32_t block = hparams.indexer_kpool;
    ggml_tensor* const positions = build_inp_pos();
    ggml_tensor* const output_ids = build_inp_out_ids();

    /** What all attention layers share. The last three are null if the batch ends no block. */
    ggml_tensor *cells, *cell_rows, *member_rows = nullptr, *block_rows = nullptr, *block_positions = nullptr;
    Listing* listing;

    /**
     * The weights that make a block's input from the streams. `merged` holds `down` and `inject` where the file does.
     */
    struct Connection {
        ggml_tensor *down, *up, *inject, *merged;
    };

    void build_model() {
        ggml_tensor* ngrams = hparams.ple_n_heads > 0 ? ngram_embeddings() : nullptr;
        Streams now = streams.normed(as_streams(ctx0, build_inp_embd(model.tok_embd)), model.layers[0].hc_attn_norm);
        for (int index = 0; index < n_layer; ++index) {
            const bool is_last = index == n_layer - 1;
            offer_layer_input(*this, now.plain, index);
            if (hparams.is_ple(index))
                now = streams.normed(with_ngrams(now.plain, ngrams, index), model.layers[index].hc_attn_norm);
            ggml_tensor* next_norm = is_last ? model.hc_head_norm : model.layers[index + 1].hc_attn_norm;
            now = layer(now, index, next_norm, is_last && crop_before_nextn(output_ids));
        }
        finish(now, crop_after_nextn(output_ids), {model.hc_head_down, model.hc_head_up});
    }

    /** The head drafts from a token's embedding and the model's last streams. */
    void build_mtp_head() {
        const int index = hparams.n_layer();
        const llama_layer& weights = model.layers[index];
        auto given = std::make_unique<llm_graph_input_embd_h>(hparams.n_embd_inp(), hparams.n_embd_out());
        given->tokens = ggml_new_tensor_1d(ctx0, GGML_TYPE_I32, n_tokens);
        given->embd = ggml_new_tensor_2d(ctx0, GGML_TYPE_F32, hparams.n_embd_inp(), n_tokens);
        given->h = ggml_new_tensor_2d(ctx0, GGML_TYPE_F32, hparams.n_embd_out(), n_tokens);
        for (ggml_tensor* tensor : {given->tokens, given->embd, given->h}) ggml_set_input(tensor);
        ggml_tensor* embedding = ubatch.token ? ggml_get_rows(ctx0, model.tok_embd, given->tokens) : given->embd;
        ggml_tensor* hidden = ggml_reshape_3d(ctx0, given->h, n_embd, STREAMS, n_tokens);
        res->add_input(std::move(given));

        ggml_tensor* both = ggml_concat(ctx0, as_streams(ctx0, normed(embedding, weights.nextn.enorm)),
                                        normed(hidden, weights.nextn.hnorm), 0);
        Streams now = streams.normed(build_lora_mm(weights.nextn.eh_proj, both), weights.hc_attn_norm);
        const bool crops_early = output_ids && cparams.embeddings_nextn_masked;
        now = layer(now, index, weights.nextn.hc_head_norm, crops_early);
        finish(now, output_ids && !crops_early, {weights.nextn.hc_head_down, weights.nextn.hc_head_up});
    }

    /** With `crops`, only the tokens that have outputs go on after attention. */
    Streams layer(Streams now, int index, ggml_tensor* next_norm, bool crops) {
        const llama_layer& weights = model.layers[index];
        GatedRead own =
            read(now, {weights.hc_attn_down, weights.hc_attn_up, weights.hc_attn_inject, weights.hc_attn_down_inject});
        ggml_tensor* result =
            hparams.is_recr(index) ? delta_layer(*this, model, own.input, index) : attention(own.input, index);
        if (crops) {
            now.plain = streams_of_tokens(ctx0, now.plain, output_ids);
            result = ggml_get_rows(ctx0, result, output_ids);
            own.strengths = ggml_get_rows(ctx0, own.strengths, output_ids);
        }
        now = streams.join(now.plain, result, own.strengths, weights.hc_ffn_norm);
        own = read(now, {weights.hc_ffn_down, weights.hc_ffn_up, weights.hc_ffn_inject, weights.hc_ffn_down_inject});
        return streams.join(now.plain, build_layer_ffn(own.input, index), own.strengths, next_norm);
    }

    void finish(Streams now, bool crops, const Connection& head) {
        ggml_build_forward_expand(gf, res->t_h_nextn = streams.flat(now.plain));
        if (crops) now.normed = ggml_get_rows(ctx0, now.normed, output_ids);
        res->t_embd = read(now, head).input;
        res->t_logits = build_lora_mm(model.output, res->t_embd, model.output_s);
    }

    ggml_tensor* normed(ggml_tensor* x, ggml_tensor* weight) const {
        return build_norm(x, weight, nullptr, LLM_NORM_RMS, -1);
    }

    GatedRead read(const Streams& now, const Connection& weights) const {
        ggml_tensor *inner, *strengths = nullptr;
        if (weights.merged) {
            std::tie(inner, strengths) = split_product(*this, weights.merged, hparams.hc_low_rank, now.normed);
        } else {
            inner = build_lora_mm(weights.down, now.normed);
            if (weights.inject) strengths = build_lora_mm(weights.inject, now.normed);
        }
        ggml_tensor* gates = build_lora_mm(weights.up, ggml_silu(ctx0, ggml_scale(ctx0, inner, 1.0f / STREAMS)));
        const GatedRead own = streams.read(now, gates, strengths, weights.up);
        // Where the strengths are a product, it then lies beside the other and needs no barrier between them.
        ggml_build_forward_expand(gf, inner);
        if (own.strengths) ggml_build_forward_expand(gf, own.strengths);
        return own;
    }

    void add_attention_inputs() {
        const SparseRows* all = &rows;
        const uint32_t size = block;
        const auto new_cells = [all](const llama_ubatch&, RowList& out) {
            for (const SequenceChunk& chunk : all->chunks)
                out.insert(out.end(), chunk.cells->end() - chunk.tokens, chunk.cells->end());
        };
        // Vulkan fuses the rotation of keys with their storing only for indices of this type.
        cells = input.indices(n_tokens, new_cells, GGML_TYPE_I64);
        cell_rows = input.block_rows(CELL_KEYS);

        const Choice choice{uint32_t(n_tokens), hparams.indexer_top_k / block, block, input.shape.depth / block,
                            block - 1};
        listing = &input.listing(choice, input.shape.total + input.shape.total / block, [all, size](Table& table) {
            for (const SequenceChunk& chunk : all->chunks) {
                const int32_t keys = table.add_blocks(all->blocks[BLOCK_KEYS], *chunk.cells), members = table.end();
                table.add(chunk.cells->data(), chunk.cells->size());
                for (uint32_t i = 0; i < chunk.tokens; ++i) {
                    const int32_t depth = chunk.depth_at(i), rest = depth % size;
                    table.set(chunk.first_token + i,
                              {int32_t(depth / size), keys, members, members + depth - rest, rest});
                }
            }
        });
        if (input.block_count(BLOCK_KEYS) == 0) return;

        const auto member = [all, size](const BlockEnd& end, uint32_t i) {
            return (*all->chunks[end.chunk].cells)[all->chunks[end.chunk].depth_at(end.index) - size + i];
        };
        block_rows = input.block_rows(BLOCK_KEYS);
        member_rows = input.block_indices(BLOCK_KEYS, block, [all, member](const BlockEnd& end, uint32_t i) {
            return all->blocks[CELL_KEYS].row_of(member(end, i));
        });
        // A block is rotated as its first cell is, which may be an image's.
        ggml_tensor* by_block =
            input.block_indices(BLOCK_KEYS, GGML_MROPE_SECTIONS, [all, member](const BlockEnd& end, uint32_t axis) {
                const int32_t cell = member(end, 0);
                return axis == 1   ? all->cells.ext_get(cell).y
                       : axis == 2 ? all->cells.ext_get(cell).x
                                   : all->cells.pos_get(cell);
            });
        by_block = ggml_reshape_2d(ctx0, by_block, GGML_MROPE_SECTIONS, block_rows->ne[0]);
        block_positions = ggml_cont_1d(ctx0, ggml_transpose(ctx0, by_block), ggml_nelements(by_block));
    }

    /** `heads` is [head size, heads, tokens]. */
    ggml_tensor* normed_and_rotated(ggml_tensor* heads, ggml_tensor* norm, ggml_tensor* at) const {
        std::array<int, GGML_MROPE_SECTIONS> sections = hparams.rope_sections;
        return ggml_rope_multi(ctx0, normed(heads, norm), at, nullptr, n_rot, sections.data(), rope_type, n_ctx_orig,
                               freq_base, freq_scale, ext_factor, attn_factor, beta_fast, beta_slow);
    }

    /** Stores the indexer's keys of the batch, and returns those of all blocks. */
    ggml_tensor* store_index_keys(ggml_tensor* x, int index) const {
        const llama_layer& weights = model.layers[index];
        const int64_t size = hparams.indexer_head_size;
        ggml_tensor* by_cell =
            ggml_set_rows(ctx0, rows.tensor(index, CELL_KEYS), build_lora_mm(weights.index_k_proj, x), cell_rows);
        ggml_build_forward_expand(gf, by_cell);
        if (!block_rows) return rows.tensor(index, BLOCK_KEYS);

        ggml_tensor *members = ggml_get_rows(ctx0, by_cell, member_rows), *sum = nullptr;
        for (uint32_t i = 0; i < block; ++i) {
            const size_t stride = block * members->nb[1];
            ggml_tensor* own =
                ggml_view_3d(ctx0, members, size, 1, block_rows->ne[0], stride, stride, i * members->nb[1]);
            sum = sum ? ggml_add(ctx0, sum, own) : own;
        }
        ggml_tensor* keys =
            normed_and_rotated(ggml_scale(ctx0, sum, 1.0f / block), weights.index_k_norm, block_positions);
        keys = ggml_set_rows(ctx0, rows.tensor(index, BLOCK_KEYS), ggml_reshape_2d(ctx0, keys, size, keys->ne[2]),
                             block_rows);
        ggml_build_forward_expand(gf, keys);
        return keys;
    }

    ggml_tensor* attention(ggml_tensor* x, int index) {
        const llama_layer& weights = model.layers[index];
        const int64_t size = n_embd_head_k;
        const auto by_head = [&](ggml_tensor* all, int64_t head) {
            return ggml_reshape_3d(ctx0, all, head, all->ne[0] / head, all->ne[1]);
        };
        // llama.cpp rotates what it quantizes, which spreads out the largest values.
        const auto spread = [&](ggml_tensor* heads, ggml_tensor* rotation) {
            return rotation ? llama_mul_mat_hadamard(ctx0, heads, rotation) : heads;
        };
        ggml_tensor *key_rotation = memory.get_k_rot()[index], *value_rotation = memory.get_v_rot()[index];

        // Each head's query is followed by its gate.
        ggml_tensor* both = build_lora_mm(weights.wq, x, weights.wq_s);
        const auto half = [&](int which) {
            return ggml_view_3d(ctx0, both, size, n_head, n_tokens, 2 * size * sizeof(float), both->nb[1],
                                which * size * sizeof(float));
        };
        ggml_tensor* q = spread(normed_and_rotated(half(0), weights.attn_q_norm, positions), key_rotation);
        ggml_tensor* k = by_head(build_lora_mm(weights.wk, x, weights.wk_s), size);
        k = spread(normed_and_rotated(k, weights.attn_k_norm, positions), key_rotation);
        ggml_tensor* v = spread(by_head(build_lora_mm(weights.wv, x, weights.wv_s), size), value_rotation);
        k = by_head(memory.cpy_k(ctx0, k, cells, index), size);
        v = by_head(memory.cpy_v(ctx0, v, cells, index), size);

        ggml_tensor* index_keys = store_index_keys(x, index);
        const auto indexer = [&] {
            ggml_tensor* queries = by_head(build_lora_mm(weights.index_q_proj, x), hparams.indexer_head_size);
            return ChoiceOperands{nullptr, normed_and_rotated(queries, weights.index_q_norm, positions), index_keys,
                                  nullptr};
        };
        const float scale = hparams.f_attention_scale ? hparams.f_attention_scale : 1 / std::sqrt(float(size));
        ggml_tensor* result =
            attend_sparsely(*this, *listing, {q, k, v, nullptr, scale, rows.tensor(index, BLOCK_KEYS), indexer});
        result = spread(ggml_reshape_2d(ctx0, result, size * n_head, n_tokens), value_rotation);
        result = ggml_mul(ctx0, result, ggml_sigmoid(ctx0, ggml_cont_2d(ctx0, half(1), size * n_head, n_tokens)));
        return build_lora_mm(weights.wo, result, weights.wo_s);
    }

    /** Each token's rows of the n-gram table, side by side. */
    ggml_tensor* ngram_embeddings() {
        const auto fill = [&own = model, &cache = memory.cache](const llama_ubatch& batch, RowList& out) {
            const uint32_t before = own.hparams.ple_ngram_size - 1;
            std::vector<llama_token> earlier;
            cache.get_prev_tokens(batch, before, earlier);
            for (uint32_t i = 0; i < batch.n_tokens; ++i) {
                const bool is_image = !batch.token || (batch.is_mixed() && batch.type[i]);
                add_ngram_rows(own.hparams, &earlier[i * before],
                               is_image ? own.hparams.ple_embd_token : batch.token[i], out);
            }
            prefetch_ngram_rows(own, out);
        };
        ggml_tensor* found =
            ggml_get_rows(ctx0, model.per_layer_tok_embd, input.indices(hparams.ple_n_heads * n_tokens, fill));
        found = ggml_reshape_2d(ctx0, found, hparams.ple_n_heads * hparams.ple_head_dim, n_tokens);
        // The table is in the host's memory, as the embeddings are. Reading both first keeps the rest on one device.
        ggml_build_forward_expand(gf, found);
        return found;
    }

    /** Adds the n-grams' value to each stream as far as their key matches it, and then a convolution of that. */
    ggml_tensor* with_ngrams(ggml_tensor* plain, ggml_tensor* ngrams, int index) {
        const llama_layer& weights = model.layers[index];
        ggml_tensor* keys = ggml_reshape(ctx0, build_lora_mm(weights.ple_key, ngrams), plain);
        ggml_tensor* match = ggml_mul(ctx0, normed(keys, weights.ple_norm_key), normed(plain, weights.ple_norm_query));
        match = ggml_scale(ctx0, ggml_sum_rows(ctx0, match), 1 / std::sqrt(float(n_embd)));
        ggml_tensor* root = ggml_sqrt(ctx0, ggml_clamp(ctx0, ggml_abs(ctx0, match), 1e-6f, INFINITY));
        ggml_tensor* gates = ggml_sigmoid(ctx0, ggml_mul(ctx0, ggml_sgn(ctx0, match), root));
        ggml_tensor* values = ggml_mul(ctx0, as_streams(ctx0, build_lora_mm(weights.ple_value, ngrams)), gates);
        ggml_tensor* convolved = convolution(streams.flat(normed(values, weights.ple_norm_conv)), index);
        return ggml_add(ctx0, plain, ggml_add(ctx0, values, ggml_reshape(ctx0, ggml_silu(ctx0, convolved), plain)));
    }

    /** Its taps lie an n-gram's length apart. */
    ggml_tensor* convolution(ggml_tensor* x, int index) {
        const RecentRows& history = rows.recent[0];
        ggml_tensor* stored = rows.tensor(index, NGRAM_HISTORY);
        ggml_tensor* earlier =
            ggml_get_rows(ctx0, stored, input.indices(input.shape.chunks * history.window, history.earlier));
        ggml_tensor* all = ggml_concat(ctx0, earlier, x, 1);
        ggml_build_forward_expand(gf, ggml_set_rows(ctx0, stored, x, input.indices(n_tokens, history.written)));

        ggml_tensor* taps = ggml_cont(ctx0, ggml_transpose(ctx0, model.layers[index].ple_conv1d));
        if (taps->type != GGML_TYPE_F32) taps = ggml_cast(ctx0, taps, GGML_TYPE_F32);
        ggml_tensor* sum = nullptr;
        for (int64_t tap = 0; tap < taps->ne[1]; ++tap) {
            const int32_t back = history.window - tap * hparams.ple_ngram_size;
            const auto fill = [&history, &chunks = rows.chunks, back](const llama_ubatch&, RowList& out) {
                for (size_t chunk = 0; chunk < chunks.size(); ++chunk) {
                    for (uint32_t i = 0; i < chunks[chunk].tokens; ++i)
                        out.push_back(history.place_of(chunks, chunk, i, back));
                }
            };
            ggml_tensor* term = back == 0 ? x : ggml_get_rows(ctx0, all, input.indices(n_tokens, fill));
            term = ggml_mul(ctx0, term, ggml_view_1d(ctx0, taps, taps->ne[0], tap * taps->nb[1]));
            sum = sum ? ggml_add(ctx0, sum, term) : term;
        }
        return sum;
    }
};

std::unique_ptr<llm_graph_context> build_graph(const llama_model& model, const llm_graph_params& params) {
    return std::make_unique<Graph>(model, params);
}

}  // namespace

const SparseArchitecture FLASH_NEXT{lay_out, build_graph};

}  // namespace engine
