// Which products tiled_product_coopmat.comp takes, and the sizes of its tiles.
#pragma once

#include "product-tiles.h"

namespace engine {

/** The shader reads runs of 64 values. It writes those too where it converts them, and else 8 rows at once. */
bool fits_tiles(const Product& product, const ProductOperands& operands);

/** Whether a short product has enough columns for tiles, and enough tiles to fill the device. */
bool gains_by_tiles(const vk_device& device, const Product& product, const ProductOperands& operands);

ProductTile with_tiles(const vk_device& device, const Selection& selection, const Product& product,
                       const ProductOperands& operands);

}  // namespace engine
