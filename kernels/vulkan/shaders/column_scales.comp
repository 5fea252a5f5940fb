#version 450
// Follows a gated product with tiles, and gives each column of its converted copy one scale: the largest of those that its
// pieces of 16 values have. Nearly always all are 1, and no number changes. A workgroup takes COLUMNS columns.
#define RESULT_ACCESS
#include "product.glsl"

layout(constant_id = 1) const uint COLUMNS = 16;

const uint SLICES = THREADS / COLUMNS;
shared float largestScales[SLICES][COLUMNS];

void main() {
    const uint own = gl_LocalInvocationID.x % COLUMNS, slice = gl_LocalInvocationID.x / COLUMNS;
    const uint column = gl_WorkGroupID.x * COLUMNS + own, pieces = column < p.columns ? 2 * p.copy.units : 0;
    const uint scales = p.copy.scales + column;
    float largest = 1;
    for (uint piece = slice; piece < pieces; piece += SLICES) largest = max(largest, result[scales + piece * p.columns]);
    largestScales[slice][own] = largest;
    barrier();
    for (uint other = 0; other < SLICES; ++other) largest = max(largest, largestScales[other][own]);
    if (largest == 1) return;

    for (uint piece = slice; piece < pieces; piece += SLICES) {
        const float factor = result[scales + piece * p.columns] / largest;
        result[scales + piece * p.columns] = largest;
        [[unroll]] for (uint i = 0; i < 2; ++i) {
            const uint at = p.copy.octets + placeIn(TILES, p.columns, column, 2 * piece + i);
            const uvec4 octet = resultOctets[at];
            resultOctets[at] = uvec4(toHalves(fromHalves(octet.xy) * factor), toHalves(fromHalves(octet.zw) * factor));
        }
    }
}
