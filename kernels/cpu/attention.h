// Flash attention over f16 or q8_0 cells, summed in f32. A token's sums do not depend on its batch.
#pragma once

#include "ggml-cpu-impl.h"

namespace engine {

bool supports_attention(const ggml_tensor* node);

size_t attention_work_size(const ggml_tensor* node, int threads);

void compute_attention(const ggml_compute_params& params, ggml_tensor* node);

}  // namespace engine
