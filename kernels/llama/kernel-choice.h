// Sends a custom operation to the device that runs it.
#pragma once

#include "selection.h"

namespace engine {

/** Null if the tensor lies in the host's memory. */
ggml_backend_dev_t gpu_of(const ggml_tensor* operand);

/** Whether a tensor lies on a GPU whose backend we build. */
bool is_on_our_gpu(const ggml_tensor* tensor);

/** Whether the GPU that holds `operand` has a kernel of ours for the node. */
bool has_kernel(const ggml_tensor* node, const ggml_tensor* operand);

/** Which of the kernels in libllama the CPU uses. */
const Selection& portable_kernels();

/** The scheduler's backend that computes where `operand` lies. */
ggml_backend_t backend_of(ggml_backend_sched_t scheduler, const ggml_tensor* operand);

/** True if the GPU that holds `operand` has a kernel of ours for the node, which will then run there. */
bool give_to_kernel(ggml_backend_sched_t scheduler, ggml_tensor* node, const ggml_tensor* operand);

/**
 * Rewrites a model's graph to use our products on the GPUs that have them. New tensors are made in `context`. `is_text`
 * says that the graph's batches hold only tokens.
 */
void give_products_to_kernels(ggml_backend_sched_t scheduler, ggml_context* context, ggml_cgraph* graph, bool is_text);

}  // namespace engine
