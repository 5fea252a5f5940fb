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

/** The workgroups that cover all matrices, where each takes so many rows of one. */
inline uint32_t row_groups(const ProductOperands& operands, uint32_t rows) {
    uint32_t groups = 0;
    for (uint32_t i = 0; i < operands.matrices(); ++i) groups += CEIL_DIV(operands.weights[i]->ne[1], rows);
    return groups;
}

/** The layout that the device's best shader for the product reads. Nothing if it has no shader for it. */
std::optional<Layout> layout_for(const vk_device& device, const Product& product, const ProductOperands& operands);

ProductTile product_tile(const vk_device& device, const Selection& selection, const Product& product,
                         const ProductOperands& operands);

}  // namespace engine
