#pragma once

#include "operations.h"

namespace engine {

// A delta-net layer on several sequences, as our operation if `fused` and else from ggml's own. With drafts it takes
// two steps, of which the second goes on from the tokens that were accepted.
ggml_tensor* delta_layer(Operands& operands, const Json& operation, bool fused);

}  // namespace engine
