// ZAYA1 (arXiv 2511.17127). Each layer is compressed convolutional attention (arXiv 2510.04476), then one expert.
#pragma once

#include "decoder.h"

namespace engine {

/** `(x + bias) * scale`, for each channel. */
struct Scaling {
    ggml_tensor *scale, *bias;
};

/** How a block's output joins the residual stream. */
struct Merge {
    Scaling block, residual;
};

struct Linear {
    ggml_tensor *weight, *bias;
};

struct ZayaAttention {
    ggml_tensor *norm, *query, *key, *output;
    /** Half of the value heads come from the token itself, and half from the token before it. */
    ggml_tensor *current_value, *delayed_value;
    /** Two convolutions of two taps each, over time: within a channel, then within a head. */
    Linear channel_convolution, head_convolution;
    ggml_tensor* key_temperature;
    Merge merge;
};

struct ZayaRouter {
    Linear down, first, second;
    /** Weighs the previous layer's router state, so the first layer has none. */
    ggml_tensor* carry;
    ggml_tensor *norm, *scores, *balance;
};

struct ZayaExperts {
    ggml_tensor *norm, *gate_up, *down;
    ZayaRouter router;
    Merge merge;
};

struct Zaya : Decoder {
    using Decoder::Decoder;

    /** Together the two convolutions see this many tokens. All but one are the layer's recurrent state. */
    static constexpr int kWindow = 3;

    Scaling input{};
    std::vector<ZayaAttention> attention;
    std::vector<ZayaExperts> experts;

    void load_arch_hparams(llama_model_loader& file) override;
    void load_arch_tensors(llama_model_loader& file) override;
    std::unique_ptr<llm_graph_context> build_arch_graph(const llm_graph_params& params) const override;

  private:
    ZayaAttention load_attention(int layer);
    ZayaExperts load_experts(int layer);
    Merge load_merge(int layer, const std::string& suffix);
    Linear load_linear(int layer, const std::string& name, int64_t inputs, int64_t outputs);
};

}  // namespace engine
