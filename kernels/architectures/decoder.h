// What our architectures share: loading weights by their names, and the model's two ends.
#pragma once

#include "llama-model.h"

namespace engine {

using Shape = std::initializer_list<int64_t>;

struct Decoder : llama_model_base {
    using llama_model_base::llama_model_base;

    /** These load `blk.LAYER.NAME`. The kind tells llama.cpp which operation the weight's device must support. */
    ggml_tensor* matrix(int layer, const std::string& name, Shape shape, int flags = 0);
    ggml_tensor* vector(int layer, const std::string& name, int64_t size, int flags = 0);

    /** Loads the embedding, the last norm and the head, which is the embedding unless the file has another. */
    void load_ends();

    /** Adds the last norm and the head to a graph, for the tokens whose outputs are wanted. */
    void build_head(llm_graph_context& graph, ggml_tensor* hidden) const;
};

}  // namespace engine
