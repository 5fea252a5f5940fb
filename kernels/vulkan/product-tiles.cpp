#include "product-tiles.h"

#include "shaders.h"

namespace engine {
namespace {

constexpr uint32_t THREADS = 128;

/** product.comp's cost grows with its columns, and from here on cooperative matrices are faster. */
constexpr uint32_t MAX_COLUMNS = 10;

/** Each matrix of 16 columns takes registers for its sums, so more columns than this are shared among workgroups. */
constexpr uint32_t MAX_MATRIX_COLUMNS = 64;

/** Few experts have more tokens than this, and each column takes registers. */
constexpr uint32_t EXPERT_COLUMNS = 4;

constexpr uint32_t THREADS_THAT_FILL_A_UNIT = 512;

/** One type for all those whose units hold the same values of a row. */
uint32_t unit_order(ggml_type type) {
    if (type == GGML_TYPE_Q4_0 || type == GGML_TYPE_Q8_0) return GGML_TYPE_Q4_0;
    return type == GGML_TYPE_Q4_K || type == GGML_TYPE_Q5_K ? GGML_TYPE_Q4_K : GGML_TYPE_Q6_K;
}

ProductTile with_matrices(const vk_device& device, const ggml_tensor* node, uint32_t lanes) {
    const ggml_type type = node->src[0]->type;
    const uint32_t rows = node->ne[0], columns = ggml_nrows(node);
    // With few rows, each needs more threads to fill the device. Shorter tiles read the columns more often.
    const bool few_rows = rows / 32 < 2 * compute_units(device);
    const uint32_t tile_rows = few_rows && columns <= 16 ? 16 : 32;
    const uint32_t threads =
        few_rows && columns > 16 && device->properties.limits.maxComputeSharedMemorySize > 32768 ? 512 : 256;
    const uint32_t groups = CEIL_DIV(columns, MAX_MATRIX_COLUMNS);
    return {&shaders::product_coopmat,
            {threads, lanes, uint32_t(type), tile_rows, CEIL_DIV(columns, 16 * groups)},
            {THREADS, unit_order(type), true, 0},
            0,
            {CEIL_DIV(rows, tile_rows), groups, 1}};
}

ProductTile with_registers(const vk_device& device, const ggml_tensor* node) {
    const ggml_tensor* weights = node->src[0];
    const bool experts = node->op == GGML_OP_MUL_MAT_ID;
    const uint32_t rows = node->ne[0], columns = ggml_nrows(node), units = weights->ne[0] / 32;
    const uint32_t groups = experts ? columns : CEIL_DIV(columns, MAX_COLUMNS);
    const uint32_t group_columns = experts ? EXPERT_COLUMNS : CEIL_DIV(columns, groups);

    // More threads to a row fill the device, but leave each less work for the cost of adding their sums.
    uint32_t row_threads = 8;
    const uint32_t wanted = compute_units(device) * THREADS_THAT_FILL_A_UNIT;
    while (row_threads < THREADS && 2 * row_threads <= units && rows / 4 * groups * row_threads < wanted)
        row_threads *= 2;
    return {&shaders::product,
            {THREADS, group_columns, uint32_t(weights->type), experts},
            {THREADS, unit_order(weights->type), false, experts ? group_columns : 0},
            row_threads,
            {CEIL_DIV(rows, 4 * THREADS / row_threads), groups, 1}};
}

}  // namespace

std::optional<ProductTile> product_tile(const vk_device& device, const ggml_tensor* node) {
    const uint32_t lanes = node->op == GGML_OP_MUL_MAT ? cooperative_lanes(device) : 0;
    const bool needs_f32 = ggml_prec_get_acc(node) == GGML_PREC_F32 || ggml_prec_get_acc(node) == GGML_PREC_BF16;
    if (lanes && (needs_f32 || ggml_nrows(node) > MAX_COLUMNS)) return with_matrices(device, node, lanes);
    if (needs_f32) return std::nullopt;
    return with_registers(device, node);
}

}  // namespace engine
