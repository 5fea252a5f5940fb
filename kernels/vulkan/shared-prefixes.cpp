#include "shared-prefixes.h"

#include <algorithm>
#include <map>

namespace engine {
namespace {

/** Extents are as long as they can be, so two lists part where their extents first differ. */
uint32_t common_cells(const Chunk& a, const Chunk& b) {
    uint32_t common = 0;
    for (size_t i = 0; i < std::min(a.extents.size(), b.extents.size()) && a.extents[i].cell == b.extents[i].cell;
         ++i) {
        common += std::min(a.extents[i].count, b.extents[i].count);
        if (a.extents[i].count != b.extents[i].count) break;
    }
    return common;
}

/** The cell at a place, or -1 past the end. */
int64_t cell_at(const Chunk& chunk, uint32_t place) {
    for (const Extent& extent : chunk.extents) {
        if (place < extent.count) return extent.cell + place;
        place -= extent.count;
    }
    return -1;
}

/** Walks down the tree of prefixes. The chunks' cells before `covered` are in ranges already. */
void cover(const BatchLayout& layout, const std::vector<uint32_t>& chunks, uint32_t covered, uint32_t shortest,
           std::vector<SharedRange>& ranges) {
    const Chunk& first = layout.chunks[chunks[0]];
    uint32_t common = first.cells;
    for (size_t i = 1; i < chunks.size(); ++i) common = std::min(common, common_cells(first, layout.chunks[chunks[i]]));
    if (common > covered && (chunks.size() == 1 || common - covered >= shortest)) {
        ranges.push_back({chunks, covered, common});
        covered = common;
    }
    if (chunks.size() == 1) return;

    std::map<int64_t, std::vector<uint32_t>> branches;
    for (uint32_t chunk : chunks) {
        const int64_t next = cell_at(layout.chunks[chunk], common);
        branches[next < 0 ? -1 - int64_t(chunk) : next].push_back(chunk);
    }
    for (const auto& branch : branches) cover(layout, branch.second, covered, shortest, ranges);
}

}  // namespace

std::vector<SharedRange> share_prefixes(const BatchLayout& layout, const std::vector<uint32_t>& chunks,
                                        uint32_t shortest) {
    std::vector<SharedRange> ranges;
    if (!chunks.empty()) cover(layout, chunks, 0, shortest, ranges);
    // The branches came in the order of their cells, which must not decide the order of any sum.
    std::sort(ranges.begin(), ranges.end(), [](const SharedRange& a, const SharedRange& b) {
        return std::pair(a.begin, a.chunks[0]) < std::pair(b.begin, b.chunks[0]);
    });
    return ranges;
}

}  // namespace engine
