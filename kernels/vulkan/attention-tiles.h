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

/** The narrow and the wide tile for a paged attention node, unless its heads outgrow the device's shared memory. */
std::optional<std::array<AttentionTile, 2>> attention_tiles(const vk_device& device, const ggml_tensor* node);

}  // namespace engine
