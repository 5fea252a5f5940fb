// Multiplies matrices that never leave their registers. Its time gives the limit of a device's matrix units.
#pragma once

#include "custom-operation.h"

namespace engine {

/** Each row of the result is one subgroup's: 16 by 16 sums, to each of which every product has added 16. */
struct MatrixLoop {
    static constexpr uint64_t TAG = 0x706f6f6c74616d65;
    /** The products of 16 by 16 matrices that a subgroup computes. It is a multiple of 8. */
    uint32_t products;
};

}  // namespace engine
