// The compiled files of `shaders/`.
#pragma once

#include "recorder.h"

namespace engine::shaders {

extern const Shader attention, attention_coopmat, attention_merge, block_scores, block_scores_coopmat, choose_cells,
    column_scales, conversion, delta_gates, delta_net, expert_sums, gather_cells, hadamard, list_cells,
    matrix_loop_coopmat, product, product_coopmat, rotated_store, routes, streams, tiled_product_coopmat, window_mask,
    zaya_convolution, zaya_merge, zaya_router;

}  // namespace engine::shaders
