#pragma once

#include "ggml.h"

namespace engine {

/**
 * For a batch with no image in it, makes each interleaved M-RoPE a plain one where that gives the same result.
 * llama.cpp's Vulkan backend fuses a plain one with the norm before it.
 */
void simplify_text_rope(ggml_cgraph* graph);

}  // namespace engine
