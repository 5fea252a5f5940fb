// Writes a batch's keys or values to a quantized KV cache. llama.cpp takes two dispatches for that: a Hadamard
// rotation, which spreads a head's outliers over its values, and a `SET_ROWS`, which quantizes them.
#pragma once

#include "custom-operation.h"

namespace engine {

/**
 * The operands are those of `SET_ROWS`: the values, here before their rotation, the cell of each token, and the cache.
 * The node is a view of the cache.
 */
struct RotatedStore {
    static constexpr uint64_t TAG = 0x65726f7473746f72;
    /** How many consecutive values are rotated together. */
    uint32_t block;
};

}  // namespace engine
