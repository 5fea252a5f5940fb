// What llama.cpp's Vulkan backend calls of ours, and the one private function of its own that we call.
#pragma once

#include "ggml-vulkan-common.h"

namespace engine {

/** Whether the device runs a custom operation. */
bool supports(const vk_device& device, const ggml_tensor* node);

/** The work in a custom operation, by which the backend decides when to submit. */
uint64_t flops(const ggml_tensor* node);

enum class Moment { GRAPH_BEGUN, SUBMITTED, GRAPH_RECORDED, DEVICE_DONE };

void note(ggml_backend_vk_context* backend, Moment moment);

/**
 * True if a kernel of ours takes the node, and then `num_additional_fused_ops` counts the nodes that go with it.
 * `in_place` tells for each of those whether the result may overwrite its operands. `label` is for the backend's
 * timings.
 */
bool fuse(ggml_backend_vk_context* backend, const ggml_cgraph* graph, int index, bool* in_place, const char*& label);

/** Records the node's commands, or returns false to leave it to upstream's kernels. */
bool record(ggml_backend_vk_context* backend, vk_context& commands, const ggml_cgraph* graph, int index);

void release(ggml_backend_vk_context* backend);

/** A function for `ggml_backend_reg_get_proc_address`, or null. */
void* exported(const char* name);

}  // namespace engine

void ggml_vk_create_pipeline_func(vk_device& device, vk_pipeline& pipeline, size_t spv_size, const void* spv_data,
                                  const std::string entrypoint, uint32_t parameter_count,
                                  std::array<uint32_t, 3> wg_denoms, std::vector<uint32_t> specialization_constants,
                                  bool disable_robustness, bool require_full_subgroups,
                                  uint32_t required_subgroup_size);
