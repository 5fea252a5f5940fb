// DeepSeek V4 on our memory. Each layer attends over a short window of tokens, and most also over compressed rows, each
// of which stands for a block of tokens: all the heavily compressed ones, or those lightly compressed that an indexer
// picks.
#include "models/models.h"
#include "pooled-cache.h"
#include "sparse-architecture.h"
#include "steps.h"

namespace engine {
namespace {

/** The two compressions, which also number `SparseRows::blocks`. In `SparseRows::recent` the window follows them. */
enum Compression { LIGHT, HEAVY, NONE };
constexpr size_t WINDOW = NONE;

constexpr uint32_t RATIOS[] = {4, 128};

/**
 * A layer's tensors. Its keys, which are also its values, are the window's followed by the compressed ones. A
 * compressor's inputs are the values and gates of the last tokens.
 */
enum Kind { KEYS, KEY_INPUTS, INDEX_KEYS, INDEX_INPUTS };

Compression compression_of(const llama_hparams& hparams, int layer) {
    return Compression(std::find(RATIOS, RATIOS + NONE, hparams.dsv4_compress_ratios[layer]) - RATIOS);
}

/** A lightly compressed row draws on the block before its own too. Each token has values and gates for both roles. */
uint32_t roles_of(Compression compression) { return compression == LIGHT ? 2 : 1; }

bool lay_out(SparseRows& rows, const llama_kv_cache&, const llama_memory_params& params) {
    const llama_hparams& hparams = rows.model.hparams;
    if (hparams.dsv4_hc_mult != STREAMS || hparams.n_swa < 2 || params.ctx_type == LLAMA_CONTEXT_TYPE_MTP) return false;
    for (const Compression compression : {LIGHT, HEAVY}) {
        rows.add_blocks(RATIOS[compression]);
        rows.add_recent(roles_of(compression) * RATIOS[compression] - 1, false);
    }
    rows.add_recent(hparams.n_swa - 1, true);

    const ggml_type type = unquantized(params.type_k);
    const int64_t key_size = hparams.n_embd_head_k(), index_size = hparams.indexer_head_size;
    for (uint32_t layer = 0; layer < hparams.n_layer(); ++layer) {
        const Compression compression = compression_of(hparams, layer);
        if (compression == NONE) {
            rows.add_tensor(layer, KEYS, type, key_size, {&rows.recent[WINDOW].pool});
            continue;
        }
        RowPool *blocks = &rows.blocks[compression].pool, *inputs = &rows.recent[compression].pool;
        rows.add_tensor(layer, KEYS, type, key_size, {&rows.recent[WINDOW].pool, blocks});
        rows.add_tensor(layer, KEY_INPUTS, GGML_TYPE_F32, 2 * roles_of(compression) * key_size, {inputs});
        if (compression == HEAVY) continue;
        rows.add_tensor(layer, INDEX_KEYS, type, index_size, {blocks});
        rows.add_tensor(layer, INDEX_INPUTS, GGML_TYPE_F32, 2 * roles_of(compression) * index_size, {inputs});
    }
    rows.allocate();
    for (uint32_t layer = 0; layer < hparams.n_layer(); ++layer) {
        ggml_tensor* keys = rows.tensor(layer, KEYS);
        if (!can_attend_sparsely(hparams, keys, keys, type)) return false;
    }
    return true;
}

class Graph : public llm_graph_context {
  public:
    Graph(const llama_model& model, const llm_graph_params& params) : llm_graph_context(params), model(model) {
        for (const Compression compression : {LIGHT, HEAVY}) compressing[compression] = compressor_inputs(compression);
        for (const Compression compression : {LIGHT, HEAVY, NONE}) listings[compression] = &listing_for(compression);

        Streams now = streams.normed(as_streams(ctx0, build_inp_embd(model.tok_embd)), nullptr);
        for (int index = 0; index < n_layer; ++index) {
            const llama_layer& weights = model.layers[index];
            offer_layer_input(*this, now.plain, index);
            Mixing mixing = mixing_of(now, weights.hc_attn_fn, weights.hc_attn_scale, weights.hc_attn_base);
            now = streams.join(now.plain, attention(streams.read(now.plain, mixing, weights.attn_norm), index), mixing);
            mixing = mixing_of(now, weights.hc_ffn_fn, weights.hc_ffn_scale, weights.hc_ffn_base);
            now =
                streams.join(now.plain, feed_forward(streams.read(now.plain, mixing, weights.ffn_norm), index), mixing);
            if (ggml_tensor* steered = build_cvec(now.plain, index); steered != now.plain)
                now = streams.normed(steered, nullptr);
        }
        offer_layer_input(*this, now.plain, n_layer);
        res->t_h_nextn = now.plain;
        if (ggml_tensor* ids = build_inp_out_ids())
            now = streams.normed(streams_of_tokens(ctx0, now.plain, ids), nullptr);
        if (cparams.embeddings_nextn_masked) res->t_h_nextn = streams.flat(now.plain);
        ggml_build_forward_expand(gf, res->t_h_nextn);
        res->t_embd = streams.read(now.plain, mixing_of(now, model.hc_head_fn, model.hc_head_scale, model.hc_head_base),
                                   model.output_norm);
        res->t_logits = ggml_mul_mat(ctx0, model.output, res->t_embd);
    }

  private:
    /**
     * The row numbers that the compressors of one kind share. All but `written` are null if the batch ends no block.
     */
    struct CompressorInputs {
        ggml_tensor *written, *earlier;
        /** For each token that a block draws on, the places of its values and of its gates, and its row of biases. */
        ggml_tensor *values, *gates, *biases;
        /** For each block, its first position, and its row among the keys and among the indexer's. */
        ggml_tensor *positions, *key_rows, *index_rows;
    };

    struct Compressor {
        ggml_tensor *values, *gates, *biases, *norm;
    };

    const llama_model& model;
    SparseInput& input = PooledContext::of(mctx)->add_input_to(*this);
    const SparseRows& rows = input.rows;
    const StreamBuilder streams{step_builder(*this)};
    ggml_tensor* const positions = build_inp_pos();
    ggml_tensor* const window_rows = input.indices(n_tokens, rows.recent[WINDOW].written);
    CompressorInputs compressing[NONE];
    Listing* listings[NONE + 1];

    Mixing mixing_of(const Streams& now, ggml_tensor* weights, ggml_tensor* scales, ggml_tensor* bases) const {
        return {ggml_mul_mat(ctx0, weights, now.normed), scales, bases, uint16_t(hparams.dsv4_hc_sinkhorn_iters),
                hparams.dsv4_hc_eps};
    }

    CompressorInputs compressor_inputs(Compression compression) {
        const RecentRows& recent = rows.recent[compression];
        CompressorInputs made{input.indices(n_tokens, recent.written)};
        if (input.block_count(compression) == 0) return made;

        const uint32_t ratio = RATIOS[compression], roles = roles_of(compression), span = roles * ratio;
        const auto depth_of = [&chunks = rows.chunks](const BlockEnd& end) {
            return chunks[end.chunk].depth_at(end.index);
        };
        // The first block has none before it. It counts its own tokens twice, which leaves their weighted mean as it
        // is.
        const auto member = [=](const BlockEnd& end, uint32_t i) {
            return depth_of(end) < span ? i % ratio + ratio : i;
        };
        const auto places = [&](uint32_t offset) {
            return input.block_indices(
                compression, span, [=, &recent, &chunks = rows.chunks](const BlockEnd& end, uint32_t i) {
                    const uint32_t own = member(end, i);
                    return 2 * roles * recent.place_of(chunks, end.chunk, end.index, span - 1 - own) + offset +
                           own / ratio;
                });
        };
        made.earlier = input.indices(input.shape.chunks * recent.window, recent.earlier);
        made.values = places(0);
        made.gates = places(roles);
        made.biases = input.block_indices(compression, span, [=](const BlockEnd& end, uint32_t i) {
            return member(end, i) % ratio * roles + member(end, i) / ratio;
        });
        made.positions =
            input.block_indices(compression, 1, [=](const BlockEnd& end, uint32_t) { return depth_of(end) - ratio; });
        made.key_rows = input.block_rows(compression, rows.recent[WINDOW].pool.size());
        made.index_rows = input.block_rows(compression);
        return made;
    }

    Listing& listing_for(Compression compression) {
        const RecentRows& window = rows.recent[WINDOW];
        // The tokens of an image see each other, however far apart they are.
        const bool causal = cparams.causal_attn;
        const uint32_t tokens = n_tokens, ratio = compression == NONE ? UINT32_MAX : RATIOS[compression];
        const uint32_t blocks = input.shape.depth / ratio,
                       budget = compression == LIGHT ? hparams.indexer_top_k : blocks;
        const Choice choice{tokens, budget, 1, blocks, window.window + (causal ? 1 : tokens)};
        const size_t list_size = input.shape.chunks * window.window + tokens + 2 * (input.shape.total / ratio);
        return input.listing(choice, list_size, [=, &window, &all = rows](Table& table) {
            const int32_t size = window.window;
            for (size_t index = 0; index < all.chunks.size(); ++index) {
                const SequenceChunk& chunk = all.chunks[index];
                int32_t keys = 0, members = 0;
                if (compression == LIGHT) keys = table.add_blocks(all.blocks[LIGHT], *chunk.cells);
                if (compression != NONE)
                    members = table.add_blocks(all.blocks[compression], *chunk.cells, window.pool.size());
                table.add(&window.earlier[index * size], size);
                const int32_t first = table.end();
                table.add(&window.written[chunk.first_token], chunk.tokens);
                for (int32_t i = 0; i < int32_t(chunk.tokens); ++i) {
                    const int32_t depth = chunk.depth_at(i), start = i - std::min(size, depth - 1);
                    const int32_t from = causal ? start : std::min(start, 0), end = causal ? i + 1 : chunk.tokens;
                    table.set(chunk.first_token + i, {int32_t(depth / ratio), keys, members, first + from, end - from});
                }
            }
        });
    }

    /** Rotates the end of each head, forwards or `back`. Layers with compressed rows have frequencies of their own. */
    ggml_tensor* rotated(ggml_tensor* heads, ggml_tensor* at, int index, bool back = false) const {
        const auto rotate = back ? ggml_rope_ext_back : ggml_rope_ext;
        const int size = hparams.n_rot();
        ggml_tensor* result =
            compression_of(hparams, index) == NONE
                ? rotate(ctx0, heads, at, nullptr, size, rope_type, 0, freq_base, 1, 0, 1, 0, 0)
                : rotate(ctx0, heads, at, nullptr, size, rope_type, n_ctx_orig, hparams.dsv4_compress_rope_base,
                         freq_scale, ext_factor, dsv4_rope_attn_factor(freq_scale, ext_factor), beta_fast, beta_slow);
        return ggml_rope_set_offset(result, heads->ne[0] - size);
    }

    /** Normalizes and rotates a key for each of `at`, and returns `stored` with those in its rows `ids`. */
    ggml_tensor* store(ggml_tensor* stored, ggml_tensor* ids, ggml_tensor* keys, ggml_tensor* norm, ggml_tensor* at,
                       int index) const {
        const int64_t size = stored->ne[0], count = ids->ne[0];
        keys = build_norm(ggml_reshape_3d(ctx0, keys, size, 1, count), norm, nullptr, LLM_NORM_RMS, index);
        stored = ggml_set_rows(ctx0, stored, ggml_reshape_2d(ctx0, rotated(keys, at, index), size, count), ids);
        ggml_build_forward_expand(gf, stored);
        return stored;
    }

    /**
     * Keeps the tokens' values and gates in `kept`, and returns `stored` with a row for each block that the batch ends.
     * Each number of that row is the mean of its tokens' values, weighted by the softmax of their gates.
     */
    ggml_tensor* compress(ggml_tensor* x, int index, const Compressor& weights, Kind kept, ggml_tensor* stored,
                          ggml_tensor* ids) const {
        const CompressorInputs& own = compressing[compression_of(hparams, index)];
        ggml_tensor* both = ggml_concat(ctx0, build_lora_mm(weights.values, x), build_lora_mm(weights.gates, x), 0);
        ggml_build_forward_expand(gf, ggml_set_rows(ctx0, rows.tensor(index, kept), both, own.written));
        if (!ids) return stored;

        const int64_t size = stored->ne[0], count = ids->ne[0];
        const auto pick = [&](ggml_tensor* from, ggml_tensor* places) {
            return ggml_get_rows(ctx0, ggml_reshape_2d(ctx0, from, size, ggml_nelements(from) / size), places);
        };
        const auto tokens_first = [&](ggml_tensor* picked) {
            return ggml_cont(ctx0,
                             ggml_transpose(ctx0, ggml_reshape_3d(ctx0, picked, size, picked->ne[1] / count, count)));
        };
        ggml_tensor* all = ggml_concat(ctx0, ggml_get_rows(ctx0, rows.tensor(index, kept), own.earlier), both, 1);
        ggml_tensor* gates = tokens_first(ggml_add(ctx0, pick(all, own.gates), pick(weights.biases, own.biases)));
        ggml_tensor* means =
            ggml_sum_rows(ctx0, ggml_mul(ctx0, tokens_first(pick(all, own.values)), ggml_soft_max(ctx0, gates)));
        return store(stored, ids, means, weights.norm, own.positions, index);
    }

    ggml_tensor* attention(ggml_tensor* x, int index) {
        const llama_layer& weights = model.layers[index];
        const Compression compression = compression_of(hparams, index);
        const int64_t size = hparams.n_embd_head_k(), groups = hparams.dsv4_o_group_count;
        ggml_tensor* latent =
            build_norm(build_lora_mm(weights.wq_a, x), weights.attn_q_a_norm, nullptr, LLM_NORM_RMS, index);
        ggml_tensor* q = ggml_reshape_3d(ctx0, build_lora_mm(weights.wq_b, latent), size, n_head, n_tokens);
        q = rotated(ggml_rms_norm(ctx0, q, norm_rms_eps), positions, index);

        ggml_tensor *home = rows.tensor(index, KEYS), *index_keys = nullptr;
        ggml_tensor* keys =
            store(home, window_rows, build_lora_mm(weights.wkv, x), weights.attn_kv_norm, positions, index);
        if (compression != NONE) {
            const Compressor own{weights.attn_comp_wkv, weights.attn_comp_wgate, weights.attn_comp_ape,
                                 weights.attn_comp_norm};
            keys = compress(x, index, own, KEY_INPUTS, keys, compressing[compression].key_rows);
        }
        if (compression == LIGHT) {
            const Compressor own{weights.indexer_comp_wkv, weights.indexer_comp_wgate, weights.indexer_comp_ape,
                                 weights.indexer_comp_norm};
            index_keys =
                compress(x, index, own, INDEX_INPUTS, rows.tensor(index, INDEX_KEYS), compressing[LIGHT].index_rows);
        }
        // The model also scales the weights, and rotates both queries and keys alike. Neither changes the scores'
        // order.
        const auto indexer = [&] {
            ggml_tensor* queries = build_lora_mm(weights.indexer_attn_q_b, latent);
            queries = ggml_reshape_3d(ctx0, queries, hparams.indexer_head_size, hparams.indexer_n_head, n_tokens);
            return ChoiceOperands{nullptr, rotated(queries, positions, index), index_keys,
                                  build_lora_mm(weights.indexer_proj, x)};
        };
        keys = ggml_reshape_3d(ctx0, keys, size, 1, keys->ne[1]);
        const SparseLayer layer{q, keys, keys, weights.attn_sinks, 1 / std::sqrt(float(size)), home, indexer};
        ggml_tensor* result = rotated(attend_sparsely(*this, *listings[compression], layer), positions, index, true);

        const auto swapped = [&](ggml_tensor* tensor) { return ggml_permute(ctx0, tensor, 0, 2, 1, 3); };
        result = ggml_reshape_3d(ctx0, result, size * n_head / groups, groups, n_tokens);
        result = ggml_cont(ctx0, swapped(ggml_mul_mat(ctx0, weights.wo_a, swapped(result))));
        return build_lora_mm(weights.wo_b, ggml_reshape_2d(ctx0, result, result->ne[0] * groups, n_tokens));
    }

    /** The first layers look a token's experts up in a table. An image's tokens are always routed, with biases of their
     * own. */
    ggml_tensor* feed_forward(ggml_tensor* x, int index) const {
        const llama_layer& weights = model.layers[index];
        const bool is_image = ubatch.embd != nullptr, is_looked_up = !is_image && weights.ffn_gate_tid2eid;
        ggml_tensor* biases =
            is_image && weights.ffn_exp_probs_b_vl ? weights.ffn_exp_probs_b_vl : weights.ffn_exp_probs_b;
        ggml_tensor* chosen = is_looked_up ? ggml_get_rows(ctx0, weights.ffn_gate_tid2eid, res->t_inp_tokens) : nullptr;
        ggml_tensor* routed =
            build_moe_ffn(x, weights.ffn_gate_inp, weights.ffn_up_exps, weights.ffn_gate_exps, weights.ffn_down_exps,
                          biases, n_expert, hparams.n_expert_used(), LLM_FFN_SILU, hparams.expert_weights_norm,
                          hparams.expert_weights_scale, llama_expert_gating_func_type(hparams.expert_gating_func),
                          index, nullptr, nullptr, nullptr, nullptr, nullptr, chosen);
        ggml_tensor* shared =
            build_ffn(x, weights.ffn_up_shexp, nullptr, nullptr, weights.ffn_gate_shexp, nullptr, nullptr,
                      weights.ffn_down_shexp, nullptr, nullptr, nullptr, LLM_FFN_SILU, LLM_FFN_PAR, index);
        return ggml_add(ctx0, routed, shared);
    }
};

std::unique_ptr<llm_graph_context> build_graph(const llama_model& model, const llm_graph_params& params) {
    return std::make_unique<Graph>(model, params);
}

}  // namespace

const SparseArchitecture DEEPSEEK4{lay_out, build_graph};

}  // namespace engine
