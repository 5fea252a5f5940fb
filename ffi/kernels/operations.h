#pragma once

#include "nlohmann/json.hpp"
#include "operands.h"
#include "selection.h"

namespace engine {

using Json = nlohmann::json;

// Builds an `Operation` of src/runtime/kernels/operations.ts from the nodes that a model's graph has for it.
ggml_tensor* build_operation(Operands& operands, const Json& operation, const Selection& selection);

struct AttentionOperands {
    ggml_tensor *q, *k, *v, *sinks;
    float scale;
};

// Random operands with the heads and the cache types of an operation.
AttentionOperands attention_operands(Operands& operands, const Json& operation, int64_t tokens, int64_t cells);

// llama.cpp's attention. `visible` says for each token and each cell whether the token reads it.
ggml_tensor* masked_attention(Operands& operands, const AttentionOperands& heads, const std::vector<bool>& visible,
                              float softcap);

ggml_type type_named(const std::string& name);

}  // namespace engine
