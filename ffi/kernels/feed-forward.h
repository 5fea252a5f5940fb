#pragma once

#include "operations.h"

namespace engine {

// A layer's norm, its gated feed-forward network and the sum with its input, from the operations that llama.cpp uses.
ggml_tensor* feed_forward(Operands& operands, const Json& operation);

}  // namespace engine
