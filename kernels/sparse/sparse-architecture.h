// The architectures that have a graph and a memory of ours, in place of llama.cpp's, where our kernels can run them.
#pragma once

#include "llama-kv-cache.h"
#include "sparse-input.h"
#include "streams.h"

namespace engine {

struct SparseArchitecture {
    /** Adds a context's rows and tensors. Returns false if it is not one that our graph and kernels can run. */
    bool (*lay_out)(SparseRows& rows, const llama_kv_cache& cache, const llama_memory_params& params);
    std::unique_ptr<llm_graph_context> (*build_graph)(const llama_model& model, const llm_graph_params& params);
};

extern const SparseArchitecture FLASH_NEXT, DEEPSEEK4;

/** Null for a model of any other architecture. */
inline const SparseArchitecture* sparse_architecture_of(const llama_model& model) {
    return model.arch == LLM_ARCH_QWEN4EXP ? &FLASH_NEXT : model.arch == LLM_ARCH_DEEPSEEK4 ? &DEEPSEEK4 : nullptr;
}

/** Rows that are too few to be worth quantizing are kept in f16, unless the user's cache is more exact than that. */
inline ggml_type unquantized(ggml_type cache_type) { return cache_type == GGML_TYPE_F32 ? cache_type : GGML_TYPE_F16; }

/** Each stream starts as the token's embedding. */
inline ggml_tensor* as_streams(ggml_context* context, ggml_tensor* rows) {
    return ggml_repeat_4d(context, ggml_reshape_3d(context, rows, rows->ne[0], 1, rows->ne[1]), rows->ne[0], STREAMS,
                          rows->ne[1], 1);
}

/** The streams of only the tokens that `ids` lists. */
inline ggml_tensor* streams_of_tokens(ggml_context* context, ggml_tensor* streams, ggml_tensor* ids) {
    ggml_tensor* flat = ggml_reshape_2d(context, streams, STREAMS * streams->ne[0], streams->ne[2]);
    return ggml_reshape_3d(context, ggml_get_rows(context, flat, ids), streams->ne[0], STREAMS, ids->ne[0]);
}

/** Gives a DFlash drafter the mean of the streams before a layer, if it reads that layer. */
inline void offer_layer_input(const llm_graph_context& graph, ggml_tensor* streams, size_t layer) {
    const auto& wanted = graph.cparams.embeddings_layer_inp;
    if (layer >= wanted.size() || !wanted[layer]) return;
    ggml_context* context = graph.ctx0;
    ggml_tensor* sum = nullptr;
    for (int64_t stream = 0; stream < STREAMS; ++stream) {
        ggml_tensor* own =
            ggml_view_2d(context, streams, streams->ne[0], streams->ne[2], streams->nb[2], stream * streams->nb[1]);
        sum = sum ? ggml_add(context, sum, own) : own;
    }
    ggml_build_forward_expand(graph.gf, graph.res->t_layer_inp[layer] = ggml_scale(context, sum, 1.0f / STREAMS));
}

}  // namespace engine
