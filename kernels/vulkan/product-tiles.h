// Which shader multiplies a product, and how its work is divided.
#pragma once

#include "product.h"
#include "recorder.h"

namespace engine {

struct ProductTile {
    const Shader* shader;
    Constants constants;
    uint32_t row_threads;
    std::array<uint32_t, 3> workgroups;
};

/** Whether the device has a shader for the product, and that shader reads columns in the product's layout. */
bool has_tile(const vk_device& device, const Product& product);

ProductTile product_tile(const vk_device& device, const Product& product, const ProductOperands& operands);

}  // namespace engine
