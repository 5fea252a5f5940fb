#pragma once

#include "nlohmann/json.hpp"
#include "operands.h"
#include "selection.h"

namespace engine {

using Json = nlohmann::json;

// Builds an `Operation` of src/runtime/kernels/operations.ts from the nodes that a model's graph has for it.
ggml_tensor* build_operation(Operands& operands, const Json& operation, const Selection& selection);

ggml_type type_named(const std::string& name);

}  // namespace engine
