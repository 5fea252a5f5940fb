// What llama.cpp's graph builder calls of ours.
#pragma once

struct ggml_tensor;
struct llm_attn_mask;
struct llm_graph_context;
class llama_kv_cache_context;

namespace engine {

/** One layer's arguments to `llm_graph_context::build_attn_mha`. */
struct AttentionLayer {
    ggml_tensor* q;
    ggml_tensor* k;
    ggml_tensor* v;
    ggml_tensor* bias;
    ggml_tensor* sinks;
    ggml_tensor* v_mla;
    float scale;
    int index;
};

/** Attention over each token's own cells, or null if the layer has to attend over the pool, through `mask`. */
ggml_tensor* attend(const llm_graph_context& graph, const llama_kv_cache_context& cache, const llm_attn_mask& mask,
                    const AttentionLayer& layer);

}  // namespace engine
