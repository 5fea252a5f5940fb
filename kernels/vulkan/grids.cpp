#include "grids.h"

#define GGML_COMMON_IMPL_CPP
#include "ggml-common.h"

namespace engine {
namespace {

struct Grid {
    ggml_type type;
    const void* values;
    size_t bytes;
};

constexpr Grid GRIDS[] = {{GGML_TYPE_IQ2_XXS, iq2xxs_grid, sizeof(iq2xxs_grid)},
                          {GGML_TYPE_IQ3_XXS, iq3xxs_grid, sizeof(iq3xxs_grid)},
                          {GGML_TYPE_IQ3_S, iq3s_grid, sizeof(iq3s_grid)}};

/** The largest grid's size. */
constexpr size_t SPACING = 2048;

}  // namespace

std::optional<vk_subbuffer> grid_of(Recorder& recorder, ggml_type type) {
    const Grid* own = std::find_if(GRIDS, std::end(GRIDS), [&](const Grid& grid) { return grid.type == type; });
    if (own == std::end(GRIDS)) return {};
    const bool is_first = !recorder.grids;
    const vk_subbuffer all = recorder.reserve(recorder.grids, std::size(GRIDS) * SPACING);
    const auto place_of = [&](const Grid& grid) { return part_of(all, (&grid - GRIDS) * SPACING, grid.bytes); };
    if (is_first) {
        for (const Grid& grid : GRIDS) recorder.upload(place_of(grid), grid.values, grid.bytes);
        recorder.barrier();
    }
    return place_of(*own);
}

}  // namespace engine
