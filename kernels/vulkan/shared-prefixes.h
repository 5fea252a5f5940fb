#pragma once

#include "paged-attention.h"

namespace engine {

/** Places `begin` to `end` of some chunks' cells, which are the same cells in all of them. */
struct SharedRange {
    std::vector<uint32_t> chunks;
    uint32_t begin;
    uint32_t end;
};

/** Covers the cells of each of `chunks` with ranges. Those that several chunks share have at least `shortest` cells. */
std::vector<SharedRange> share_prefixes(const BatchLayout& layout, const std::vector<uint32_t>& chunks,
                                        uint32_t shortest);

}  // namespace engine
