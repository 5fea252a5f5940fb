// Hadamard rotations: those that H32 files need before each product, and those around a quantized KV cache.
#pragma once

#include "recorder.h"
#include "rotated-store.h"

namespace engine {

/** How many values are rotated together in an H32 file, and by llama.cpp in the values of a quantized cache. */
constexpr uint32_t H32_BLOCK = 32, VALUES_BLOCK = 64;

bool is_rotation(const vk_device& device, const ggml_tensor* node);

/**
 * How many nodes after `index` lead to a rotation of its result, if it is a weighted RMS norm or SwiGLU and nothing
 * else reads that result. Or else 0.
 */
int nodes_in_fused_rotation(const vk_device& device, const ggml_cgraph* graph, int index);

/** Records the nodes from `index` to the rotation `fused` places later. */
void record_rotation(Recorder& recorder, const ggml_cgraph* graph, int index, int fused);

bool supports(const vk_device& device, const ggml_tensor* node, const RotatedStore& store);

void record(Recorder& recorder, const ggml_tensor* node, const RotatedStore& store);

}  // namespace engine
