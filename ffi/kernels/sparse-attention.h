// Sparse attention for the probe.
#pragma once

#include "operations.h"

namespace engine {

// With `fused`, our two operations. Without, llama.cpp's attention under a mask of the cells that the host has chosen.
ggml_tensor* sparse_attention(Operands& operands, const Json& operation, bool fused);

}  // namespace engine
