#include "product-tiles.h"

#include "shaders.h"
#include "tilings.h"

namespace engine {
namespace {

constexpr uint32_t THREADS = 128;

/** product.comp's cost grows with its columns, and from here on cooperative matrices are faster. */
constexpr uint32_t MAX_COLUMNS = 10;

/** Each matrix of 16 columns takes registers for its sums, so more columns than this are shared among workgroups. */
constexpr uint32_t MAX_MATRIX_COLUMNS = 64;

/** A thread has the least work with one column, so that the device then needs more of them. */
constexpr uint32_t threads_that_fill_a_unit(uint32_t columns) { return columns == 1 ? 2048 : 512; }

/** A gated product's workgroup has 32 rows of each matrix, so only a larger workgroup has more threads to a row. */
constexpr uint32_t GATED_ROWS = 64;

/** With more columns than this, a thread needs too many registers for the largest workgroups. */
constexpr uint32_t MAX_WIDE_COLUMNS = 4;

/**
 * The columns that a dense workgroup computes, where it is given so many. For 7 and 8, NVIDIA's compiler squeezes the
 * shader into 128 registers, and it then takes up to twice as long as with 9. The further columns are not stored.
 */
constexpr uint32_t padded_columns(uint32_t columns) { return columns == 7 || columns == 8 ? 9 : columns; }

/** product.comp's `ROUTING`. */
enum Routing : uint32_t { DENSE, GROUPED, CHOICE, SUMMED };

ProductTile with_matrices(const vk_device& device, const Product& product, const ProductOperands& operands) {
    const uint32_t columns = product.columns();
    // With few rows, each needs more threads to fill the device. Shorter tiles read the columns more often.
    const bool few_rows = row_groups(operands, 32) < 2 * compute_units(device);
    const uint32_t tile_rows = few_rows && columns <= 16 ? 16 : 32;
    const uint32_t threads =
        few_rows && columns > 16 && device->properties.limits.maxComputeSharedMemorySize > 32768 ? 512 : 256;
    const uint32_t groups = CEIL_DIV(columns, MAX_MATRIX_COLUMNS);
    return {&shaders::product_coopmat,
            {threads, cooperative_lanes(device), uint32_t(operands.weights[0]->type), tile_rows,
             CEIL_DIV(columns, 16 * groups)},
            0,
            {row_groups(operands, tile_rows), groups, 1}};
}

ProductTile with_registers(const vk_device& device, const Product& product, const ProductOperands& operands) {
    const Routing routing = !product.choices       ? DENSE
                            : product.has_routes() ? GROUPED
                            : product.summed       ? SUMMED
                                                   : CHOICE;
    const uint32_t columns = product.columns();
    const uint32_t groups = routing == DENSE ? CEIL_DIV(columns, MAX_COLUMNS) : routing == SUMMED ? 1 : columns;
    const uint32_t group_columns = routing == DENSE     ? padded_columns(CEIL_DIV(columns, groups))
                                   : routing == GROUPED ? Routes::GROUP
                                                        : 1;
    const uint32_t units = operands.weights[0]->ne[0] / 32 * (routing == SUMMED ? columns : 1);

    // More threads to a row fill the device, but leave each less work for the cost of adding their sums.
    const bool gated = product.is_gated();
    const uint32_t widest = group_columns <= MAX_WIDE_COLUMNS ? most_threads(device) : THREADS;
    const uint32_t most_row_threads = std::min(gated ? 4 * widest / GATED_ROWS : THREADS, units);
    const uint32_t wanted = compute_units(device) * threads_that_fill_a_unit(columns);
    uint32_t row_threads = 8;
    while (2 * row_threads <= most_row_threads && row_groups(operands, 4) * groups * row_threads < wanted)
        row_threads *= 2;
    return {
        &shaders::product,
        {gated ? GATED_ROWS / 4 * row_threads : THREADS, group_columns, uint32_t(operands.weights[0]->type), routing},
        row_threads,
        {gated ? product.result.width / 32 : row_groups(operands, 4 * THREADS / row_threads), groups, 1}};
}

}  // namespace

std::optional<Layout> layout_for(const vk_device& device, const Product& product, const ProductOperands& operands) {
    const bool matrices = cooperative_lanes(device), is_short = product.tokens <= MAX_SHORT_TOKENS;
    const bool wants_tiles = !is_short || gains_by_tiles(device, product, operands);
    if (matrices && wants_tiles && fits_tiles(product, operands)) return Layout::TILES;
    if (!is_short || (product.summed && product.has_routes())) return {};
    if (matrices && !product.choices && (product.precise || product.tokens > MAX_COLUMNS)) {
        return product.is_gated() ? std::nullopt : std::optional(Layout::MATRICES);
    }
    const bool sums_in_f16 = ggml_is_quantized(operands.weights[0]->type);
    return product.precise && sums_in_f16 ? std::nullopt : std::optional(Layout::UNITS);
}

ProductTile product_tile(const vk_device& device, const Selection& selection, const Product& product,
                         const ProductOperands& operands) {
    if (product.layout() == Layout::TILES) return with_tiles(device, selection, product, operands);
    return (product.layout() == Layout::MATRICES ? with_matrices : with_registers)(device, product, operands);
}

}  // namespace engine
