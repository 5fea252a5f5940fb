// What patch 0030 calls. For a model without an expert cache, each of these does nothing.
#pragma once

#include <map>
#include <memory>

#include "ggml-backend.h"

struct llama_model;
struct llama_model_loader;

namespace engine {

/**
 * Gives a model an expert cache if the override `engine.expert_cache.bytes` asks for one. The loader then neither
 * allocates nor reads the experts. The model must keep the result for as long as it lives.
 */
std::shared_ptr<void> leave_experts_in_file(const llama_model& model, llama_model_loader& loader);

void count_expert_cache(const llama_model& model, std::map<ggml_backend_buffer_type_t, size_t>& bytes);

/** This must come before the graph's products are fused. */
void add_expert_steps(const llama_model& model, ggml_backend_sched_t scheduler, ggml_context* context,
                      ggml_cgraph* graph);

/** Waits for a graph that has been started with this status. It has failed too if an expert could not be read. */
ggml_status finish_expert_steps(const llama_model& model, ggml_backend_sched_t scheduler, ggml_status status);

}  // namespace engine
