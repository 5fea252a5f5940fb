// ZAYA's forward pass. Shapes are in ggml's order, the fastest dimension first.
#include <cmath>

#include "llama-memory-recurrent.h"
#include "models/models.h"
#include "zaya.h"

namespace engine {
namespace {

/** Queries and keys are scaled to a fixed length, so this only keeps a zero vector finite. */
constexpr float kHeadNormEpsilon = 1e-14f;

/** The base class is for `build_conv_state`, which also keeps the states that a rejected draft goes back to. */
class Graph : public llm_build_delta_net_base {
  public:
    Graph(const Zaya& model, const llm_graph_params& params) : llm_build_delta_net_base(params), model(model) {
        if (hparams.swa_type == LLAMA_SWA_TYPE_NONE) {
            build(build_inp_mem_hybrid());
        } else {
            build(build_inp_mem_hybrid_iswa());
        }
    }

  private:
    struct Heads {
        ggml_tensor *query, *key, *value;
    };

    const Zaya& model;
    const int64_t head = hparams.n_embd_head_k();
    const int64_t channels = (n_head + n_head_kv) * head;
    const int64_t sequences = ubatch.n_seqs;
    /** Tokens of each sequence. */
    const int64_t length = ubatch.n_seq_tokens;
    ggml_tensor* router_state = nullptr;

    template <class Memory>
    void build(Memory* memory) {
        ggml_tensor* positions = build_inp_pos();
        ggml_tensor* hidden = scaled(build_inp_embd(model.tok_embd), model.input);
        for (int layer = 0; layer < n_layer; ++layer) {
            const ZayaAttention& attention = model.attention[layer];
            const auto [query, key, value] = project(memory->get_recr(), normed(hidden, attention.norm, layer), layer);
            ggml_tensor* attended =
                build_attn(memory->get_attn(), attention.output, nullptr, nullptr, rotated(query, positions, layer),
                           rotated(key, positions, layer), value, nullptr, nullptr, nullptr, 1 / sqrtf(head), layer);
            hidden = merged(attended, hidden, attention.merge);

            const ZayaExperts& experts = model.experts[layer];
            hidden = merged(expert_output(normed(hidden, experts.norm, layer), layer), hidden, experts.merge);
            hidden = build_cvec(hidden, layer);
            cb(hidden, "l_out", layer);
        }
        model.build_head(*this, hidden);
    }

    Heads project(llm_graph_input_rs* states, ggml_tensor* input, int layer) {
        const ZayaAttention& weights = model.attention[layer];
        ggml_tensor* query = build_lora_mm(weights.query, input);
        ggml_tensor* key = build_lora_mm(weights.key, input);
        ggml_tensor* current = build_lora_mm(weights.current_value, input);
        ggml_tensor* delayed = build_lora_mm(weights.delayed_value, input);

        // [length + 2, channels + delayed, sequences]: the two tokens before this batch, then its own.
        ggml_tensor* kept = ggml_concat(ctx0, ggml_concat(ctx0, query, key, 0), delayed, 0);
        ggml_tensor* history = build_conv_state(states, states->mctx->get_r_l(layer), by_sequence(kept), Zaya::kWindow,
                                                kept->ne[0], layer);
        const auto part = [&](int64_t first_token, int64_t tokens, int64_t first_channel, int64_t count) {
            const size_t offset = first_token * history->nb[0] + first_channel * history->nb[1];
            return ggml_view_3d(ctx0, history, tokens, count, sequences, history->nb[1], history->nb[2], offset);
        };
        ggml_tensor* previous = ggml_transpose(ctx0, part(1, length, channels, delayed->ne[0]));
        ggml_tensor* value = ggml_concat(ctx0, by_sequence(current), previous, 0);

        ggml_tensor* mixed = convolved(part(0, history->ne[0], 0, channels), weights);
        mixed = ggml_rms_norm(ctx0, ggml_add(ctx0, mixed, query_key_means(query, key)), kHeadNormEpsilon);
        const auto heads = [&](int64_t first, int64_t count) {
            return ggml_view_3d(ctx0, mixed, head, count, n_tokens, mixed->nb[1], mixed->nb[2], first * mixed->nb[1]);
        };
        ggml_tensor* temperature = ggml_reshape_2d(ctx0, weights.key_temperature, 1, n_head_kv);
        return {heads(0, n_head), ggml_mul(ctx0, heads(n_head, n_head_kv), temperature),
                ggml_reshape_3d(ctx0, value, head, n_head_kv, n_tokens)};
    }

    /** From [length + 2, channels, sequences] to [head, query and key heads, tokens]. */
    ggml_tensor* convolved(ggml_tensor* history, const ZayaAttention& weights) {
        const int64_t heads = channels / head, rows = (length + 1) * sequences;
        ggml_tensor* x = ggml_ssm_conv(ctx0, history, weights.channel_convolution.weight);
        x = ggml_reshape_3d(ctx0, ggml_add(ctx0, x, weights.channel_convolution.bias), head, heads, rows);

        // One product applies both taps to every row. A token then takes the first tap from the row before its own.
        x = ggml_repeat_4d(ctx0, ggml_permute(ctx0, x, 0, 2, 1, 3), head, rows, heads, 2);
        x = ggml_mul_mat(ctx0, weights.head_convolution.weight, x);
        const auto tap = [&](int index) {
            const size_t row = x->nb[1], offset = index * (x->nb[3] + row);
            return ggml_view_4d(ctx0, x, head, heads, length, sequences, x->nb[2], row, (length + 1) * row, offset);
        };
        ggml_tensor* sum = ggml_reshape_2d(ctx0, ggml_add(ctx0, tap(0), tap(1)), channels, n_tokens);
        return ggml_reshape_3d(ctx0, ggml_add(ctx0, sum, weights.head_convolution.bias), head, heads, n_tokens);
    }

    /** For a query head, its mean with its key head. For a key head, the mean of those over its query heads. */
    ggml_tensor* query_key_means(ggml_tensor* query, ggml_tensor* key) {
        const int group = n_head / n_head_kv;
        query = ggml_reshape_4d(ctx0, query, head, group, n_head_kv, n_tokens);
        key = ggml_reshape_4d(ctx0, key, head, 1, n_head_kv, n_tokens);
        ggml_tensor* for_queries = ggml_scale(ctx0, ggml_add(ctx0, query, key), 0.5f);
        ggml_tensor* for_keys = ggml_pool_2d(ctx0, for_queries, GGML_OP_POOL_AVG, 1, group, 1, group, 0, 0);
        return ggml_concat(ctx0, ggml_reshape_3d(ctx0, for_queries, head, n_head, n_tokens),
                           ggml_reshape_3d(ctx0, for_keys, head, n_head_kv, n_tokens), 1);
    }

    ggml_tensor* expert_output(ggml_tensor* input, int layer) {
        const ZayaExperts& weights = model.experts[layer];
        ggml_tensor* probabilities = route(input, weights.router, layer);
        ggml_tensor* scores = ggml_add(ctx0, probabilities, weights.router.balance);

        // The router's last choice is to skip. Such a token still runs the best expert, with a weight of zero.
        const auto real = [&](ggml_tensor* all) { return ggml_view_2d(ctx0, all, n_expert, n_tokens, all->nb[1], 0); };
        const auto best = [&](ggml_tensor* of) { return ggml_reshape_2d(ctx0, ggml_argmax(ctx0, of), 1, n_tokens); };
        ggml_tensor* shares = ggml_pad(ctx0, real(probabilities), 1, 0, 0, 0);
        ggml_tensor* share =
            ggml_get_rows(ctx0, ggml_reshape_3d(ctx0, shares, 1, n_expert + 1, n_tokens), best(scores));
        ggml_tensor* expert = best(ggml_cont(ctx0, real(scores)));

        ggml_tensor* x = build_lora_mm_id(weights.gate_up, ggml_reshape_3d(ctx0, input, n_embd, 1, n_tokens), expert);
        x = build_lora_mm_id(weights.down, ggml_swiglu(ctx0, x), expert);
        return ggml_reshape_2d(ctx0, ggml_mul(ctx0, x, share), n_embd, n_tokens);
    }

    ggml_tensor* route(ggml_tensor* input, const ZayaRouter& router, int layer) {
        ggml_tensor* state = linear(input, router.down);
        router_state = router_state ? ggml_add(ctx0, state, ggml_mul(ctx0, router_state, router.carry)) : state;
        ggml_tensor* x = normed(router_state, router.norm, layer);
        for (const Linear& each : {router.first, router.second}) x = ggml_gelu_erf(ctx0, linear(x, each));
        return ggml_soft_max(ctx0, build_lora_mm(router.scores, x));
    }

    ggml_tensor* rotated(ggml_tensor* heads, ggml_tensor* positions, int layer) {
        return ggml_rope_ext(ctx0, heads, positions, nullptr, n_rot, rope_type, n_ctx_orig,
                             model.get_rope_freq_base(cparams, layer), model.get_rope_freq_scale(cparams, layer),
                             ext_factor, attn_factor, beta_fast, beta_slow);
    }

    ggml_tensor* by_sequence(ggml_tensor* x) { return ggml_reshape_3d(ctx0, x, x->ne[0], length, sequences); }

    ggml_tensor* normed(ggml_tensor* x, ggml_tensor* weight, int layer) {
        return build_norm(x, weight, nullptr, LLM_NORM_RMS, layer);
    }

    ggml_tensor* linear(ggml_tensor* x, const Linear& layer) {
        return ggml_add(ctx0, build_lora_mm(layer.weight, x), layer.bias);
    }

    ggml_tensor* scaled(ggml_tensor* x, const Scaling& by) {
        return ggml_mul(ctx0, ggml_add(ctx0, x, by.bias), by.scale);
    }

    ggml_tensor* merged(ggml_tensor* block, ggml_tensor* residual, const Merge& merge) {
        return ggml_add(ctx0, scaled(block, merge.block), scaled(residual, merge.residual));
    }
};

}  // namespace

std::unique_ptr<llm_graph_context> Zaya::build_arch_graph(const llm_graph_params& params) const {
    return std::make_unique<Graph>(*this, params);
}

}  // namespace engine
