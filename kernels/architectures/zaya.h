// ZAYA1 (arXiv 2511.17127). Each layer is compressed convolutional attention (arXiv 2510.04476), then one expert.
#pragma once

#include "decoder.h"
#include "zaya/convolution.h"
#include "zaya/merge.h"
#include "zaya/router.h"

namespace engine {

struct ZayaAttention {
    ggml_tensor *norm, *query, *key, *current_value, *delayed_value, *output;
    ConvolutionWeights convolution;
    MergeWeights merge;
};

struct ZayaExperts {
    ggml_tensor *norm, *gate_up, *down;
    Linear router_input;
    RouterWeights router;
    MergeWeights merge;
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
    MergeWeights load_merge(int layer, const std::string& suffix);
    Linear load_linear(int layer, const std::string& name, int64_t inputs, int64_t outputs);
};

}  // namespace engine
