// What llama.cpp's Qwen3.5 calls of ours to keep its delta-net states in place.
#pragma once

#include "llama-graph.h"
#include "llama-memory.h"

namespace engine {

/** Our memory for a Qwen3.5 context, or null where llama.cpp's must serve. */
llama_memory_i* new_delta_memory(const llama_model& model, const llama_memory_params& params,
                                 const llama_cparams& cparams);

bool is_delta_memory(const llama_memory_i* memory);

/** Whether a graph is built for our memory. Its attention layers then see a plain KV cache. */
bool has_delta_memory(const llm_graph_context& graph);

/** A delta-net layer of such a graph, from its normed input to its output. */
ggml_tensor* delta_layer(const llm_graph_context& graph, const llama_model& model, ggml_tensor* input, int layer);

}  // namespace engine
