// Products with some of the rows of a matrix.
#pragma once

#include "llama-graph.h"

namespace engine {

/** Some rows of a matrix as a weight of their own. Our products take no views. */
ggml_tensor* rows_of(ggml_context* context, const ggml_tensor* matrix, int64_t start, int64_t end);

/** The products of `input` with the first `rows` of a matrix and with the others. Both are contiguous. */
std::pair<ggml_tensor*, ggml_tensor*> split_product(const llm_graph_context& graph, ggml_tensor* matrix, int64_t rows,
                                                    ggml_tensor* input);

}  // namespace engine
