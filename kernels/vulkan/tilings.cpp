#include "tilings.h"

#include "shaders.h"

namespace engine {
namespace {

/** With fewer columns than this for the average expert, product.comp is faster than a tile of 16. */
constexpr uint32_t LEAST_EXPERT_COLUMNS = 3;

/** The constants of tiled_product_coopmat.comp. A subgroup's block has `row_tiles` by `column_tiles` matrices. */
struct Tiling {
    uint32_t lanes, rows, columns, row_tiles, column_tiles, step_units, planes;

    uint32_t threads() const { return lanes * (rows / 16 / row_tiles) * (columns / 16 / column_tiles); }

    /** With the largest table of a format. The sums, which use the same memory later, never need more. */
    size_t shared_bytes() const { return 16 * planes * (rows + columns) * (4 * step_units + 1) + 2048; }

    void shrink_to(size_t bytes) {
        if (shared_bytes() > bytes) planes = 1;
        while (shared_bytes() > bytes && step_units > 1) {
            step_units /= 2;
            // With more rows, each thread still has a unit to decode.
            if (columns > rows) std::swap(rows, columns);
        }
    }
};

/** For long prompts. The first is the quickest on NVIDIA's cards, and the second is laid out for RDNA. */
constexpr Tiling DENSE_TILINGS[VARIANTS] = {
    {32, 128, 128, 4, 4, 2, 1}, {32, 128, 256, 4, 4, 2, 1}, {32, 256, 128, 4, 4, 1, 2}, {64, 128, 256, 4, 4, 2, 1}};
constexpr Tiling EXPERT_TILINGS[VARIANTS] = {
    {32, 128, 128, 4, 4, 2, 1}, {32, 256, 128, 4, 4, 1, 1}, {32, 128, 128, 4, 2, 2, 1}, {64, 128, 128, 4, 4, 2, 1}};

/** The workgroups that cover a tiled product's rows. A gated one has rows of both its matrices in each. */
uint32_t tiled_row_groups(const Product& product, const ProductOperands& operands, uint32_t rows) {
    return product.is_gated() ? CEIL_DIV(2 * product.result.width, rows) : row_groups(operands, rows);
}

/** Large tiles stay the quicker ones until they leave half of the compute units idle. */
bool can_fill(const vk_device& device, uint32_t workgroups) { return 2 * workgroups >= compute_units(device); }

Tiling for_experts(Tiling tiling, uint32_t columns) {
    return columns == tiling.columns ? tiling : Tiling{tiling.lanes, 128, columns, 2, columns / 16, 2, 1};
}

Tiling for_dense(Tiling tiling, const vk_device& device, const Product& product, const ProductOperands& operands) {
    const uint32_t tokens = product.tokens;
    // With few columns, reading the weights takes most of the time, and long steps have more loads under way.
    if (tokens <= 64) return {tiling.lanes, 64, tokens <= 32 ? 32u : 64u, 2, 1, 4, 1};
    if (8 * GGML_PAD(tokens, tiling.columns) > 9 * GGML_PAD(tokens, 128)) {
        tiling.columns = 128;
        tiling.column_tiles = 2;
    }
    const uint32_t workgroups = tiled_row_groups(product, operands, tiling.rows) * CEIL_DIV(tokens, tiling.columns);
    return can_fill(device, workgroups) ? tiling : Tiling{tiling.lanes, 64, 64, 2, 2, 4, 1};
}

}  // namespace

ProductTile with_tiles(const vk_device& device, const Selection& selection, const Product& product,
                       const ProductOperands& operands) {
    const ggml_tensor* weights = operands.weights[0];
    uint32_t variant = variant_in(selection.product_variants, shape_of(weights)).value_or(UPSTREAM);
    if (variant >= VARIANTS) variant = default_variant(device);
    const Routes routes = Routes::of(product, weights);
    Tiling tiling = product.choices ? for_experts(EXPERT_TILINGS[variant], routes.tile())
                                    : for_dense(DENSE_TILINGS[variant], device, product, operands);
    tiling.lanes = cooperative_lanes(device, tiling.lanes);
    tiling.shrink_to(device->properties.limits.maxComputeSharedMemorySize);
    return {&shaders::tiled_product_coopmat,
            {tiling.threads(), tiling.lanes, uint32_t(weights->type), product.choices != 0, tiling.rows, tiling.columns,
             tiling.row_tiles, tiling.step_units, tiling.planes},
            0,
            {tiled_row_groups(product, operands, tiling.rows),
             product.choices ? routes.tiles() : CEIL_DIV(product.tokens, tiling.columns), 1}};
}

bool gains_by_tiles(const vk_device& device, const Product& product, const ProductOperands& operands) {
    if (product.choices)
        return product.has_routes() && product.columns() >= LEAST_EXPERT_COLUMNS * operands.weights[0]->ne[2];
    return product.tokens > (can_fill(device, tiled_row_groups(product, operands, 64)) ? 16 : 64);
}

bool fits_tiles(const Product& product, const ProductOperands& operands) {
    const auto has_quads = [](const ggml_tensor* weights) { return !weights || weights->ne[1] % 4 == 0; };
    const bool converts = product.is_gated() || product.summed;
    return operands.weights[0]->ne[0] % 64 == 0 && (!converts || product.result.width % 64 == 0) &&
           std::all_of(operands.weights.begin(), operands.weights.end(), has_quads);
}

}  // namespace engine
