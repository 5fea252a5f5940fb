#include "attention-tiles.h"

#include "shaders.h"

namespace engine {
namespace {

/** The most values of a row whose sums a subgroup holds. */
constexpr uint32_t MAX_PART = 128;

/** The largest key whose queries fit in registers beside the sums. AMD's lanes each hold a whole row of a matrix. */
uint32_t max_held_key(const vk_device& device, uint32_t lanes) {
    return device->vendor_id == VK_VENDOR_ID_AMD ? 2 * lanes : 256;
}

struct Sizes {
    uint32_t lanes;
    uint32_t group_rows;
    uint32_t key;
    uint32_t value;
    uint32_t parts;
    bool held;
    uint32_t groups;
    uint32_t cells;

    uint32_t threads() const { return groups * parts * lanes; }

    /** As attention.glsl declares it. */
    size_t shared_bytes() const {
        const uint32_t rows = groups * group_rows;
        const uint32_t tile = std::max(cells * (std::max(key, value) / 8 + 1), 64 * groups * parts);
        const uint32_t row = (held ? 0 : key / 8 + 1) + (cells / 4 + 1) + (cells / 8 + 1);
        return 16 * (tile + rows * row) + 4 * (rows + cells);
    }

    bool fits(const vk::PhysicalDeviceLimits& limits) const {
        return shared_bytes() <= limits.maxComputeSharedMemorySize &&
               threads() <= std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 512u});
    }
};

}  // namespace

std::optional<std::array<AttentionTile, 2>> attention_tiles(const vk_device& device, const ggml_tensor* node) {
    const ggml_tensor* k = node->src[1];
    const ggml_tensor* v = node->src[2];
    const uint32_t lanes = cooperative_lanes(device);
    Sizes narrow{lanes ? lanes : 32, lanes ? 16u : 8u, uint32_t(k->ne[0]), uint32_t(v->ne[0]), 1, false, 1, 16};
    narrow.held = lanes && narrow.key <= max_held_key(device, lanes);
    while (narrow.value / narrow.parts > MAX_PART || narrow.value / 32 % narrow.parts != 0) ++narrow.parts;
    if (!narrow.fits(device->properties.limits)) return std::nullopt;

    Sizes wide = narrow;
    wide.groups = 64 / wide.group_rows;
    // AMD's registers do not hold a longer tile's loads.
    wide.cells = lanes && device->vendor_id != VK_VENDOR_ID_AMD ? 64 : 32;
    while (!wide.fits(device->properties.limits)) {
        if (wide.cells > narrow.cells && (wide.groups <= 2 || wide.cells > 32)) {
            wide.cells /= 2;
        } else {
            wide.groups /= 2;
        }
    }

    const auto tile = [&](const Sizes& sizes, uint32_t workgroups_a_core) {
        const uint32_t workgroups = std::max<uint32_t>(compute_units(device) * workgroups_a_core / k->ne[1], 1);
        return AttentionTile{
            lanes ? &shaders::attention_coopmat : &shaders::attention,
            {sizes.threads(), sizes.lanes, sizes.group_rows, sizes.parts, sizes.cells, sizes.key, sizes.value,
             uint32_t(k->type), uint32_t(v->type), sizes.held, as_paged_attention(node).softcap != 0},
            {sizes.groups * sizes.group_rows, sizes.cells, workgroups}};
    };
    return {{tile(narrow, 8), tile(wide, 3)}};
}

}  // namespace engine
