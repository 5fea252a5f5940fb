// Zamba2 (arXiv 2411.15242). Every layer is Mamba-2, and some first run one of a few shared transformer blocks.
#pragma once

#include "decoder.h"

namespace engine {

/** What a layer runs before its Mamba-2. All are null in a layer that runs nothing. */
struct SharedBlock {
    ggml_tensor *attention_norm, *query, *key, *value, *output, *feed_forward_norm, *gate_up, *down;
    /** The layer's own low-rank correction to `gate_up`. A file may have merged it instead. */
    ggml_tensor *adapter_in, *adapter_out;
    /** The layer's own projection of the block's result. */
    ggml_tensor* mix;
};

struct Zamba2 : Decoder {
    using Decoder::Decoder;

    /** By layer. Mamba-2's weights are in `layers`, where llama.cpp's own code looks for them. */
    std::vector<SharedBlock> blocks;

    void load_arch_hparams(llama_model_loader& file) override;
    void load_arch_tensors(llama_model_loader& file) override;
    std::unique_ptr<llm_graph_context> build_arch_graph(const llm_graph_params& params) const override;

  private:
    void load_mamba(int layer);
    void load_blocks(llama_model_loader& file);
};

}  // namespace engine
