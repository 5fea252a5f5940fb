#include "shaders.h"

namespace engine::shaders {

static const uint32_t attention_words[] = {
#include "attention.spv.inc"
};
const Shader attention{"attention", attention_words, sizeof(attention_words), false};

static const uint32_t attention_coopmat_words[] = {
#include "attention_coopmat.spv.inc"
};
const Shader attention_coopmat{"attention_coopmat", attention_coopmat_words, sizeof(attention_coopmat_words), true};

static const uint32_t attention_merge_words[] = {
#include "attention_merge.spv.inc"
};
const Shader attention_merge{"attention_merge", attention_merge_words, sizeof(attention_merge_words), false};

static const uint32_t block_scores_words[] = {
#include "block_scores.spv.inc"
};
const Shader block_scores{"block_scores", block_scores_words, sizeof(block_scores_words), false};

static const uint32_t block_scores_coopmat_words[] = {
#include "block_scores_coopmat.spv.inc"
};
const Shader block_scores_coopmat{"block_scores_coopmat", block_scores_coopmat_words,
                                  sizeof(block_scores_coopmat_words), true};

static const uint32_t choose_cells_words[] = {
#include "choose_cells.spv.inc"
};
const Shader choose_cells{"choose_cells", choose_cells_words, sizeof(choose_cells_words), false};

static const uint32_t column_scales_words[] = {
#include "column_scales.spv.inc"
};
const Shader column_scales{"column_scales", column_scales_words, sizeof(column_scales_words), false};

static const uint32_t conversion_words[] = {
#include "conversion.spv.inc"
};
const Shader conversion{"conversion", conversion_words, sizeof(conversion_words), false};

static const uint32_t delta_gates_words[] = {
#include "delta_gates.spv.inc"
};
const Shader delta_gates{"delta_gates", delta_gates_words, sizeof(delta_gates_words), false};

static const uint32_t delta_net_words[] = {
#include "delta_net.spv.inc"
};
const Shader delta_net{"delta_net", delta_net_words, sizeof(delta_net_words), false};

static const uint32_t expert_sums_words[] = {
#include "expert_sums.spv.inc"
};
const Shader expert_sums{"expert_sums", expert_sums_words, sizeof(expert_sums_words), false};

static const uint32_t gather_cells_words[] = {
#include "gather_cells.spv.inc"
};
const Shader gather_cells{"gather_cells", gather_cells_words, sizeof(gather_cells_words), false};

static const uint32_t hadamard_words[] = {
#include "hadamard.spv.inc"
};
const Shader hadamard{"hadamard", hadamard_words, sizeof(hadamard_words), false};

static const uint32_t list_cells_words[] = {
#include "list_cells.spv.inc"
};
const Shader list_cells{"list_cells", list_cells_words, sizeof(list_cells_words), false};

static const uint32_t matrix_loop_coopmat_words[] = {
#include "matrix_loop_coopmat.spv.inc"
};
const Shader matrix_loop_coopmat{"matrix_loop_coopmat", matrix_loop_coopmat_words, sizeof(matrix_loop_coopmat_words),
                                 true};

static const uint32_t product_words[] = {
#include "product.spv.inc"
};
const Shader product{"product", product_words, sizeof(product_words), false};

static const uint32_t product_coopmat_words[] = {
#include "product_coopmat.spv.inc"
};
const Shader product_coopmat{"product_coopmat", product_coopmat_words, sizeof(product_coopmat_words), true};

static const uint32_t rotated_store_words[] = {
#include "rotated_store.spv.inc"
};
const Shader rotated_store{"rotated_store", rotated_store_words, sizeof(rotated_store_words), false};

static const uint32_t routes_words[] = {
#include "routes.spv.inc"
};
const Shader routes{"routes", routes_words, sizeof(routes_words), false};

static const uint32_t streams_words[] = {
#include "streams.spv.inc"
};
const Shader streams{"streams", streams_words, sizeof(streams_words), false};

static const uint32_t tiled_product_coopmat_words[] = {
#include "tiled_product_coopmat.spv.inc"
};
const Shader tiled_product_coopmat{"tiled_product_coopmat", tiled_product_coopmat_words,
                                   sizeof(tiled_product_coopmat_words), true};

static const uint32_t window_mask_words[] = {
#include "window_mask.spv.inc"
};
const Shader window_mask{"window_mask", window_mask_words, sizeof(window_mask_words), false};

static const uint32_t zaya_convolution_words[] = {
#include "zaya_convolution.spv.inc"
};
const Shader zaya_convolution{"zaya_convolution", zaya_convolution_words, sizeof(zaya_convolution_words), false};

static const uint32_t zaya_merge_words[] = {
#include "zaya_merge.spv.inc"
};
const Shader zaya_merge{"zaya_merge", zaya_merge_words, sizeof(zaya_merge_words), false};

static const uint32_t zaya_router_words[] = {
#include "zaya_router.spv.inc"
};
const Shader zaya_router{"zaya_router", zaya_router_words, sizeof(zaya_router_words), false};

}  // namespace engine::shaders
