// Which shader multiplies a product, and how its work is divided.
#pragma once

#include <optional>

#include "recorder.h"

namespace engine {

struct ProductTile {
    const Shader* shader;
    Constants constants;
    /** Of product_inputs.comp. Products whose constants are equal can share their converted inputs. */
    Constants input_constants;
    uint32_t row_threads;
    std::array<uint32_t, 3> workgroups;
};

/** There is none if the node needs sums in f32 throughout, and the device has no cooperative matrices to give those. */
std::optional<ProductTile> product_tile(const vk_device& device, const ggml_tensor* node);

}  // namespace engine
