// Finds the groups of ggml's operations that one of our dispatches can compute.
#pragma once

#include "graph.h"
#include "product.h"

namespace engine {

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

}  // namespace engine
