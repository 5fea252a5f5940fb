// Quantized weights times any number of tokens, dense or by expert. A token's sums do not depend on its batch.
#pragma once

#include "ggml-cpu-impl.h"

namespace engine {

bool supports_product(const ggml_tensor* node);

size_t product_work_size(const ggml_tensor* node);

void compute_product(const ggml_compute_params& params, ggml_tensor* node);

}  // namespace engine
