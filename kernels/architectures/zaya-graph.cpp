// ZAYA's forward pass. Shapes are in ggml's order, the fastest dimension first.
#include <cmath>

#include "kernel-choice.h"
#include "llama-memory-recurrent.h"
#include "models/models.h"
#include "zaya.h"

namespace engine {
namespace {

constexpr int64_t kPair = Zaya::kWindow - 1;

class Graph : public llm_graph_context {
  public:
    Graph(const Zaya& model, const llm_graph_params& params) : llm_graph_context(params), model(model) {
        if (hparams.swa_type == LLAMA_SWA_TYPE_NONE) {
            build(build_inp_mem_hybrid());
        } else {
            build(build_inp_mem_hybrid_iswa());
        }
    }

  private:
    const Zaya& model;
    const StepBuilder steps{ctx0,
                            [this](ggml_tensor* node, const ggml_tensor* weight) { return has_kernel(node, weight); },
                            [this](ggml_tensor* weight, ggml_tensor* input) { return build_lora_mm(weight, input); },
                            hparams.f_norm_rms_eps};
    ggml_tensor* router_state = nullptr;

    template <class Memory>
    void build(Memory* memory) {
        ggml_tensor* positions = build_inp_pos();
        ResidualStream stream = with_norm(model.input.of(ctx0, build_inp_embd(model.tok_embd)), 0);
        for (int layer = 0; layer < n_layer; ++layer) {
            const ZayaAttention& attention = model.attention[layer];
            const ZayaExperts& experts = model.experts[layer];
            const auto [query, key, value, history] = project(memory->get_recr(), stream.normed, layer);
            keep_state(memory->get_recr(), history, layer);
            ggml_tensor* attended = build_attn(memory->get_attn(), attention.output, nullptr, nullptr,
                                               rotated(query, positions, layer), rotated(key, positions, layer), value,
                                               nullptr, nullptr, nullptr, 1 / sqrtf(query->ne[0]), layer);
            stream = merged(steps, attention.merge, attended, stream.hidden, experts.norm);
            stream = merged(steps, experts.merge, expert_output(stream.normed, layer), stream.hidden,
                            norm_before(layer + 1));

            ggml_tensor* steered = build_cvec(stream.hidden, layer);
            if (steered != stream.hidden) stream = with_norm(steered, layer + 1);
            cb(stream.hidden, "l_out", layer);
        }
        model.build_head(*this, stream.hidden);
    }

    /** The router's kernel multiplies by the weights alone, and would miss an adapter of them. */
    bool has_kernel(ggml_tensor* node, const ggml_tensor* weight) const {
        return (loras->empty() || !parameters_of<ZayaRouter>(node)) && give_to_kernel(sched, node, weight);
    }

    Heads project(llm_graph_input_rs* states, ggml_tensor* input, int layer) {
        const ZayaAttention& weights = model.attention[layer];
        const Projections projections{build_lora_mm(weights.query, input), build_lora_mm(weights.key, input),
                                      build_lora_mm(weights.current_value, input),
                                      build_lora_mm(weights.delayed_value, input)};
        // Side by side in the graph, the four need no barrier between them.
        for (ggml_tensor* each :
             {projections.query, projections.key, projections.current_value, projections.delayed_value}) {
            ggml_build_forward_expand(gf, each);
        }
        ggml_tensor* earlier = build_rs(states, states->mctx->get_r_l(layer), hparams.n_embd_r(), ubatch.n_seqs);
        return attending_heads(steps, weights.convolution, projections,
                               ggml_reshape_3d(ctx0, earlier, kPair, hparams.n_embd_r() / kPair, ubatch.n_seqs));
    }

    /**
     * A state is the history's last pair of tokens. Copy N of it, for undoing a draft, is the pair N tokens earlier.
     */
    void keep_state(llm_graph_input_rs* states, ggml_tensor* history, int layer) {
        const int64_t pairs = std::min<int64_t>(ubatch.n_seq_tokens, cparams.n_rs_seq) + 1;
        if (!states->s_slot_rev) {
            // llama.cpp fills this with each pair's copy, the oldest first.
            states->s_slot_rev = ggml_new_tensor_1d(ctx0, GGML_TYPE_I32, pairs);
            ggml_set_input(states->s_slot_rev);
        }
        ggml_tensor* all = states->mctx->get_r_l(layer);
        const size_t number = sizeof(float), state = all->nb[1], copy = states->mctx->get_size() * state;
        const int64_t channels = history->ne[1], sequences = history->ne[2];
        ggml_tensor* from = ggml_view_4d(ctx0, history, kPair, pairs, channels, sequences, number, history->nb[1],
                                         history->nb[2], (ubatch.n_seq_tokens + 1 - pairs) * number);
        ggml_tensor* to = ggml_view_4d(ctx0, all, kPair, cparams.n_rs_seq + 1, channels, sequences, copy,
                                       kPair * number, state, states->mctx->get_head() * state);
        ggml_build_forward_expand(gf, ggml_set_rows(ctx0, to, from, states->s_slot_rev));
    }

    ggml_tensor* expert_output(ggml_tensor* input, int layer) {
        const ZayaExperts& weights = model.experts[layer];
        const Route route = routed(steps, weights.router, weights.router_input.of(steps, input), router_state);
        router_state = route.state;
        ggml_tensor* x =
            build_lora_mm_id(weights.gate_up, ggml_reshape_3d(ctx0, input, n_embd, 1, n_tokens), route.expert);
        // The backend fuses a product with the multiplication only if no node lies between them.
        ggml_build_forward_expand(gf, route.share);
        x = build_lora_mm_id(weights.down, ggml_swiglu(ctx0, x), route.expert);
        return ggml_reshape_2d(ctx0, ggml_mul(ctx0, x, route.share), n_embd, n_tokens);
    }

    ggml_tensor* rotated(ggml_tensor* heads, ggml_tensor* positions, int layer) {
        return ggml_rope_ext(ctx0, heads, positions, nullptr, n_rot, rope_type, n_ctx_orig,
                             model.get_rope_freq_base(cparams, layer), model.get_rope_freq_scale(cparams, layer),
                             ext_factor, attn_factor, beta_fast, beta_slow);
    }

    ggml_tensor* norm_before(int layer) const {
        return layer < n_layer ? model.attention[layer].norm : model.output_norm;
    }

    ResidualStream with_norm(ggml_tensor* hidden, int layer) const {
        return {hidden, steps.normed(hidden, norm_before(layer))};
    }
};

}  // namespace

std::unique_ptr<llm_graph_context> Zaya::build_arch_graph(const llm_graph_params& params) const {
    return std::make_unique<Graph>(*this, params);
}

}  // namespace engine
