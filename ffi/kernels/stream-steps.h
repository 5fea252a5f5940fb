// Hyper-connections for the probe.
#pragma once

#include "operations.h"

namespace engine {

// A join of a block's result to the streams, and the read of the next block's input, each with the product that
// follows.
ggml_tensor* stream_steps(Operands& operands, const Json& operation, bool fused);

}  // namespace engine
