// Finds the groups of ggml's operations that one of our dispatches can compute.
#pragma once

#include "graph.h"
#include "product.h"

namespace engine {

/** A node that only serves to ask a device whether it has a kernel, and takes no room in the graph's context. */
template <class Parameters>
ggml_tensor question(const Parameters& parameters, const OperandList& operands) {
    ggml_tensor node{};
    node.type = GGML_TYPE_F32;
    node.op = GGML_OP_CUSTOM;
    std::copy(operands.begin(), operands.end(), node.src);
    set_parameters(&node, parameters);
    return node;
}

struct ProductPattern {
    Product product;
    /** Without the columns. `routes` holds the chosen experts. */
    ProductOperands operands;
    /** The values that it multiplies. */
    ggml_tensor* input;
    /** ggml's products that it takes the place of. */
    std::vector<const ggml_tensor*> replaced;
};

/** The product whose last fused operation is `last`, if there is one. */
std::optional<ProductPattern> product_ending_at(const Graph& graph, ggml_tensor* last);

struct ConversionPattern {
    Conversion conversion;
    OperandList operands;
};

/** The norm or the gating whose result is `values`, if a conversion can compute it. Its `result` is left empty. */
std::optional<ConversionPattern> conversion_ending_at(const Graph& graph, ggml_tensor* values);

/** The Hadamard rotation whose whole result `node` writes to a cache, or null. */
ggml_tensor* rotation_stored_by(const ggml_tensor* node);

/** The paged attention whose result `node` rotates head by head, if nothing else reads that result. Or else null. */
ggml_tensor* attention_rotated_by(const Graph& graph, const ggml_tensor* node);

}  // namespace engine
