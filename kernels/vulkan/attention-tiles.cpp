#include "attention-tiles.h"

#include "shaders.h"

namespace engine {
namespace {

/** A tile for prompts, before it is shrunk to fit the device. */
struct Variant {
    uint32_t lanes, subgroups, cells;
    /** The most values of a row whose sums a subgroup holds. */
    uint32_t most_values;
    bool transposed;
};

/** The first is the quickest on NVIDIA's cards, and the second is laid out for RDNA. */
constexpr Variant PROMPT_VARIANTS[VARIANTS] = {
    {32, 8, 64, 256, false}, {32, 8, 32, 128, true}, {64, 8, 32, 128, true}, {32, 8, 32, 128, false}};

struct Sizes {
    bool cooperative;
    uint32_t lanes, key, value;
    bool values_in_keys;
    uint32_t parts = 1, groups = 1, cells = 16;
    bool transposed = false, far_ahead = true;

    uint32_t group_rows() const { return cooperative ? 16 : 8; }
    uint32_t threads() const { return groups * parts * lanes; }

    /** Shares a row among so many subgroups that each holds the sums of at most `most` values. */
    void split(uint32_t most) {
        for (parts = 1; value / parts > most || value / 32 % parts != 0;) ++parts;
    }

    /** Each lane of the softmax needs four cells at least. */
    uint32_t softmax_parts() const {
        uint32_t count = 1;
        while (2 * count <= parts && 2 * count * lanes <= cells / 4 * group_rows()) count *= 2;
        return count;
    }

    /** As attention.glsl declares it. */
    size_t shared_bytes() const {
        const uint32_t rows = groups * group_rows();
        const uint32_t values = transposed ? value * (cells / 8 + 1) : cells * (value / 8 + 1);
        const uint32_t tile = std::max({cells * (key / 8 + 1), values, 64 * groups * parts});
        const uint32_t row = (cooperative ? 0 : key / 8 + 1) + parts * (cells / 4 + 1) + (cells / 8 + 1);
        return 16 * (tile + rows * row) + 4 * (rows + 2 * cells);
    }

    bool fits(const vk::PhysicalDeviceLimits& limits) const {
        return shared_bytes() <= limits.maxComputeSharedMemorySize && cells <= threads() &&
               threads() <= std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 512u});
    }

    /** Gives up cells while there are more than `kept_cells` or no more than `kept_groups`, and else groups. */
    void shrink_to(const vk::PhysicalDeviceLimits& limits, uint32_t kept_cells, uint32_t kept_groups) {
        while (!fits(limits) && (cells > 16 || groups > 1)) {
            (cells > 16 && (cells > kept_cells || groups <= kept_groups) ? cells : groups) /= 2;
        }
    }
};

Sizes wide_sizes(const vk_device& device, Sizes sizes) {
    sizes.groups = 64 / sizes.group_rows();
    // AMD's registers do not hold a longer tile's loads.
    sizes.cells = sizes.cooperative && device->vendor_id != VK_VENDOR_ID_AMD ? 64 : 32;
    sizes.shrink_to(device->properties.limits, 32, 2);
    return sizes;
}

Sizes prompt_sizes(const vk_device& device, Sizes sizes, const Variant& variant, ggml_type value_type) {
    sizes.lanes = cooperative_lanes(device, variant.lanes);
    sizes.split(variant.most_values);
    sizes.groups = std::max(variant.subgroups / sizes.parts, 1u);
    // With small heads two workgroups fit in a compute unit, and one works while the other waits at a barrier.
    if (variant.cells > 32 && sizes.value <= 128) sizes.groups /= 2;
    sizes.cells = variant.cells;
    sizes.transposed = variant.transposed && value_type == GGML_TYPE_F16;
    sizes.values_in_keys &= !sizes.transposed;
    sizes.far_ahead = false;
    sizes.shrink_to(device->properties.limits, 16, 1);
    return sizes;
}

}  // namespace

std::optional<AttentionTiles> attention_tiles(const vk_device& device, const ggml_tensor* node,
                                              std::optional<uint32_t> variant) {
    const ggml_tensor* k = node->src[1];
    const ggml_tensor* v = node->src[2];
    const uint32_t lanes = cooperative_lanes(device);
    Sizes narrow{lanes != 0, lanes ? lanes : 32, uint32_t(k->ne[0]), uint32_t(v->ne[0]), values_are_in_keys(k, v)};
    narrow.split(128);
    if (!narrow.fits(device->properties.limits)) return std::nullopt;

    const Sizes wide = wide_sizes(device, narrow);
    const Variant& chosen = PROMPT_VARIANTS[variant.value_or(default_variant(device))];
    const Sizes prompt = lanes ? prompt_sizes(device, narrow, chosen, v->type) : wide;
    const auto tile = [&](const Sizes& sizes, uint32_t workgroups_a_core) {
        const uint32_t workgroups = std::max<uint32_t>(compute_units(device) * workgroups_a_core / k->ne[1], 1);
        return AttentionTile{lanes ? &shaders::attention_coopmat : &shaders::attention,
                             {sizes.threads(), sizes.lanes, sizes.group_rows(), sizes.parts, sizes.cells, sizes.key,
                              sizes.value, uint32_t(k->type), uint32_t(v->type), as_paged_attention(node).softcap != 0,
                              sizes.softmax_parts(), sizes.transposed, sizes.far_ahead, sizes.values_in_keys},
                             {sizes.groups * sizes.group_rows(), sizes.cells, workgroups}};
    };
    return {{tile(narrow, 8), tile(wide, 3), tile(prompt.fits(device->properties.limits) ? prompt : wide, 3)}};
}

}  // namespace engine
