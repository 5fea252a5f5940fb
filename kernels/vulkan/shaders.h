// The compiled files of `shaders/`.
#pragma once

#include "recorder.h"

namespace engine::shaders {

extern const Shader attention, attention_coopmat, attention_merge, conversion, delta_net, gather_cells, hadamard,
    list_cells, product, product_coopmat, routes, window_mask, zaya_convolution, zaya_merge, zaya_router;

}  // namespace engine::shaders
