// Zamba2's forward pass.
#include <cmath>

#include "models/models.h"
#include "zamba2.h"

namespace engine {
namespace {

class Graph : public llm_build_mamba_base {
  public:
    Graph(const Zamba2& model, const llm_graph_params& params) : llm_build_mamba_base(params) {
        ggml_tensor* embedding = build_inp_embd(model.tok_embd);
        ggml_tensor* hidden = embedding;
        for (int layer = 0; layer < n_layer; ++layer) {
            const SharedBlock& block = model.blocks[layer];
            ggml_tensor* x = hidden;
            // The block's result feeds this layer's Mamba-2 alone, and does not join the residual stream.
            if (block.mix) {
                ggml_tensor* attended = attend(ggml_concat(ctx0, hidden, embedding, 0), block, layer);
                x = ggml_add(ctx0, hidden, build_lora_mm(block.mix, feed_forward(attended, block, layer)));
            }
            x = build_norm(x, model.layers[layer].attn_norm, nullptr, LLM_NORM_RMS, layer);
            x = build_mamba2_layer(memory->get_recr(), x, model, ubatch, layer);
            hidden = build_cvec(ggml_add(ctx0, hidden, x), layer);
            cb(hidden, "l_out", layer);
        }
        model.build_head(*this, hidden);
    }

  private:
    llm_graph_input_mem_hybrid* const memory = build_inp_mem_hybrid();
    /** Not every size of the model has a rotary embedding. */
    ggml_tensor* const positions = n_rot > 0 ? build_inp_pos() : nullptr;

    ggml_tensor* attend(ggml_tensor* x, const SharedBlock& block, int layer) {
        const int64_t head = hparams.n_embd_head_k();
        x = build_norm(x, block.attention_norm, nullptr, LLM_NORM_RMS, layer);
        const auto heads = [&](ggml_tensor* weight) {
            return ggml_reshape_3d(ctx0, build_lora_mm(weight, x), head, weight->ne[1] / head, n_tokens);
        };
        // A head is twice as wide as the model's width would give, and the scale is that of the narrower one.
        return build_attn(memory->get_attn(), block.output, nullptr, nullptr, rotated(heads(block.query)),
                          rotated(heads(block.key)), heads(block.value), nullptr, nullptr, nullptr,
                          1 / sqrtf(head / 2.0f), layer);
    }

    ggml_tensor* rotated(ggml_tensor* heads) {
        if (!positions) return heads;
        return ggml_rope_ext(ctx0, heads, positions, nullptr, n_rot, rope_type, n_ctx_orig, freq_base, freq_scale,
                             ext_factor, attn_factor, beta_fast, beta_slow);
    }

    ggml_tensor* feed_forward(ggml_tensor* x, const SharedBlock& block, int layer) {
        x = build_norm(x, block.feed_forward_norm, nullptr, LLM_NORM_RMS, layer);
        ggml_tensor* gate_up = build_lora_mm(block.gate_up, x);
        if (block.adapter_in) {
            gate_up = ggml_add(ctx0, gate_up, build_lora_mm(block.adapter_out, build_lora_mm(block.adapter_in, x)));
        }
        return build_lora_mm(block.down, ggml_geglu_erf(ctx0, gate_up));
    }
};

}  // namespace

std::unique_ptr<llm_graph_context> Zamba2::build_arch_graph(const llm_graph_params& params) const {
    return std::make_unique<Graph>(*this, params);
}

}  // namespace engine
