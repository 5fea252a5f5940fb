// What llama.cpp calls of ours for the models whose memory is ours: Qwen3.5, Flash-Next and DeepSeek V4.
#pragma once

#include "llama-graph.h"
#include "llama-memory.h"

namespace engine {

/** Our memory for a context, or null where llama.cpp's must serve. */
llama_memory_i* new_delta_memory(const llama_model& model, const llama_memory_params& params,
                                 const llama_cparams& cparams);

bool is_delta_memory(const llama_memory_i* memory);

/** For a memory of ours: `to` will get the state that `from` has at `position`, which the next batch reaches. */
void foresee_checkpoint(llama_memory_i* memory, llama_seq_id from, llama_seq_id to, llama_pos position);

/** Our graph for a memory of ours that has sparse attention. Null for any other memory. */
std::unique_ptr<llm_graph_context> build_sparse_graph(const llama_model& model, const llm_graph_params& params);

/** Whether a graph is built for our memory. Its attention layers then see a plain KV cache. */
bool has_delta_memory(const llm_graph_context& graph);

/** A delta-net layer of such a graph, from its normed input to its output. */
ggml_tensor* delta_layer(const llm_graph_context& graph, const llama_model& model, ggml_tensor* input, int layer);

}  // namespace engine
