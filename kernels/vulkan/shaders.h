// The compiled files of `shaders/`.
#pragma once

#include "recorder.h"

namespace engine::shaders {

extern const Shader attention, attention_coopmat, attention_merge, gather_cells, hadamard, list_cells, product,
    product_coopmat, product_inputs, window_mask, zaya_convolution, zaya_merge, zaya_router;

}  // namespace engine::shaders
