#version 450
// Expands a batch's extents to a list of cells, once for all layers. The host then uploads only the extents.
#include "common.glsl"

layout(push_constant) uniform Parameters {
    uint extentCount;
    uint cellCount;
} p;

// Where an extent starts in the list, and its first cell.
layout(binding = 0) readonly buffer Extents { uvec2 extents[]; };
layout(binding = 1) writeonly buffer Cells { uint cellList[]; };

void main() {
    for (uint place = gl_GlobalInvocationID.x; place < p.cellCount; place += gl_NumWorkGroups.x * THREADS) {
        uint low = 0, high = p.extentCount;
        while (high - low > 1) {
            const uint middle = (low + high) / 2;
            if (extents[middle].x <= place) low = middle;
            else high = middle;
        }
        cellList[place] = extents[low].y + place - extents[low].x;
    }
}
