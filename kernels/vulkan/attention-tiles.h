// How attention.glsl is sized for a device and a head.
#pragma once

#include <optional>

#include "attention-plan.h"
#include "recorder.h"

namespace engine {

struct AttentionTile {
    const Shader* shader;
    Constants constants;
    TileShape shape;
};

/** Whether each cell's values are the start of its key, as in latent attention. */
inline bool values_are_in_keys(const ggml_tensor* k, const ggml_tensor* v) {
    // The backend gives every buffer the same base address.
    const bool same_start = k->data && k->buffer == v->buffer && k->data == v->data;
    return same_start && k->type == v->type && k->nb[1] == v->nb[1] && k->nb[2] == v->nb[2] && v->ne[0] <= k->ne[0];
}

using AttentionTiles = std::array<AttentionTile, TILE_COUNT>;

/** Nothing if the node's heads outgrow the device's shared memory. The variant is that of the tile for prompts. */
std::optional<AttentionTiles> attention_tiles(const vk_device& device, const ggml_tensor* node,
                                              std::optional<uint32_t> variant);

}  // namespace engine
