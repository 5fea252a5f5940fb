#pragma once

#include "nlohmann/json.hpp"
#include "operands.h"

namespace engine {

using Json = nlohmann::json;

// Builds an `Operation` of src/runtime/kernels/operations.ts from the nodes that a model's graph has for it.
ggml_tensor* build_operation(Operands& operands, const Json& operation, bool paged);

}  // namespace engine
