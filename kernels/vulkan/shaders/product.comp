#version 450
// Quantized weights times a few columns, dense or of one expert. A thread dequantizes a unit of four rows into its
// registers, and multiplies those with every column, two f16 values an instruction. Sums across units are in f32.
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#include "product.glsl"

layout(constant_id = 1) const uint COLUMNS = 1;
layout(constant_id = 3) const bool EXPERTS = false;

shared float threadSums[COLUMNS * THREADS];

uvec4 weights[4][4];

// The four rows' products with one unit of a column.
vec4 multiply(uint column, uint unit) {
    f16vec2 pairs[4] = {f16vec2(0), f16vec2(0), f16vec2(0), f16vec2(0)};
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        const uvec4 octet = inputs[(4 * column + i) * p.rowUnits + unit];
        [[unroll]] for (uint pair = 0; pair < 4; ++pair) {
            [[unroll]] for (uint r = 0; r < 4; ++r) {
                pairs[r] = fma(unpackFloat2x16(weights[r][i][pair]), unpackFloat2x16(octet[pair]), pairs[r]);
            }
        }
    }
    return vec4(pairs[0].x + pairs[0].y, pairs[1].x + pairs[1].y, pairs[2].x + pairs[2].y, pairs[3].x + pairs[3].y);
}

// Adds up four neighbouring threads' rows, so that each ends with one row.
float sumOfOwnRow(vec4 rows) {
    const bool odd = (gl_SubgroupInvocationID & 1) != 0, high = (gl_SubgroupInvocationID & 2) != 0;
    const vec2 two = (odd ? rows.yw : rows.xz) + subgroupShuffleXor(odd ? rows.xz : rows.yw, 1);
    return (high ? two.y : two.x) + subgroupShuffleXor(high ? two.x : two.y, 2);
}

void main() {
    const uint thread = gl_LocalInvocationID.x;
    const uint firstColumn = gl_WorkGroupID.y * (EXPERTS ? 1 : COLUMNS);
    const uint columnCount = EXPERTS ? routes[firstColumn].z : min(p.columns - firstColumn, COLUMNS);
    if (columnCount == 0) return;

    const uint shift = findLSB(p.rowThreads);
    const uint groupRows = 4 * THREADS >> shift;
    const uint firstRow = gl_WorkGroupID.x * groupRows;
    const uvec4 rows = min(firstRow + 4 * (thread >> shift) + uvec4(0, 1, 2, 3), p.rows - 1);
    const uvec4 starts = (EXPERTS ? routes[firstColumn].y * p.expertBytes : 0) + rows * p.rowBytes;

    vec4 sums[COLUMNS];
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) sums[c] = vec4(0);
    [[dont_unroll]] for (uint unit = thread & (p.rowThreads - 1); unit < p.rowUnits; unit += p.rowThreads) {
        Unit units[4];
        [[unroll]] for (uint r = 0; r < 4; ++r) units[r] = fetchUnit(0, TYPE, starts[r], unit);
        [[unroll]] for (uint r = 0; r < 4; ++r) {
            [[unroll]] for (uint i = 0; i < 4; ++i) weights[r][i] = decodeOctet(TYPE, units[r], unit, i);
        }
        // With no branch between dense columns, their loads can start early.
        [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
            if (!EXPERTS || c == 0 || c < columnCount) sums[c] += multiply(firstColumn + min(c, columnCount - 1), unit);
        }
    }

    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        if (!EXPERTS || c < columnCount) threadSums[c * THREADS + thread] = sumOfOwnRow(sums[c]);
    }
    barrier();
    for (uint i = thread; i < columnCount * groupRows; i += THREADS) {
        const uint row = i & (groupRows - 1), c = i >> findLSB(groupRows);
        float sum = 0;
        for (uint part = 0; part < p.rowThreads; part += 8) {
            const uint at = c * THREADS + (row / 4 << shift) + part + row % 4;
            sum += threadSums[at] + threadSums[at + 4];
        }
        const uint column = EXPERTS ? routes[firstColumn + c].x : firstColumn + c;
        if (firstRow + row < p.rows) storeResult(firstRow + row, column, sum);
    }
}
