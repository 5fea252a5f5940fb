// The rotation in blocks of 32 that H32 files need before each product.
#pragma once

#include "recorder.h"

namespace engine {

bool is_rotation(const vk_device& device, const ggml_tensor* node);

/** How many nodes after `index` lead to a rotation of its result, if nothing else reads that result. Or else 0. */
int nodes_to_rotation(const vk_device& device, const ggml_cgraph* graph, int index);

/** The same, for a node that hadamard.comp can compute too: a weighted RMS norm, or SwiGLU. */
int nodes_in_fused_rotation(const vk_device& device, const ggml_cgraph* graph, int index);

/** Records the nodes from `index` to the rotation `fused` places later. */
void record_rotation(Recorder& recorder, const ggml_cgraph* graph, int index, int fused);

}  // namespace engine
