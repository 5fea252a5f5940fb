#version 450
// Weights times a few columns. A thread decodes a unit of four rows into its registers, and multiplies
// those with every column, two f16 values an instruction. Sums across units are in f32. For weights that are not
// quantized all sums are, since f16 would be their largest error.
#extension GL_KHR_shader_subgroup_basic : require
#include "product.glsl"
#include "dequantize-weights.glsl"

layout(constant_id = 1) const uint COLUMNS = 1;

// A workgroup takes dense weights, one group of `routes`, one of a token's experts, or all of them to add them up.
layout(constant_id = 3) const uint ROUTING = 0;
const uint DENSE = 0, GROUPED = 1, CHOICE = 2, SUMMED = 3;

shared float threadSums[COLUMNS * THREADS];
shared float gatedValues[COLUMNS * 32];

uint thread = gl_LocalInvocationID.x;
uint firstColumn = gl_WorkGroupID.y * (ROUTING == DENSE ? COLUMNS : 1);
uint rowShift = findLSB(p.rowThreads);
uint groupRows = 4 * THREADS >> rowShift;

uvec4 weights[4][4];
vec4 weightScales;

uint resultColumn(uint c) { return ROUTING == GROUPED ? routes[firstColumn + c].x : firstColumn + c; }

// The matrix and the row of the workgroup's `index`-th row. A gated product's workgroup takes the 32 rows of each
// matrix that make one unit of the next product's input.
uvec2 rowAt(uint index) {
    if (p.activation == 0) return matrixAndRow(findLSB(groupRows)) + uvec2(0, index);
    return uvec2(index / 32, 8 * octetIndex(p.copy.order, gl_WorkGroupID.x, index % 32 / 8) + index % 8);
}

void decodeRows(uvec4 starts, uint unit) {
    Unit units[4];
    [[unroll]] for (uint r = 0; r < 4; ++r) units[r] = fetchWeights(starts[r], unit);
    [[unroll]] for (uint r = 0; r < 4; ++r) {
        weightScales[r] = unitScale(units[r], unit);
        [[unroll]] for (uint i = 0; i < 4; ++i) weights[r][i] = decodeNumbers(units[r], unit, i);
    }
}

// The four rows' products with one unit of a column.
vec4 multiply(uint column, uint unit) {
    f16vec2 pairs[4] = {f16vec2(0), f16vec2(0), f16vec2(0), f16vec2(0)};
    vec4 floats = vec4(0);
    const float scale = inputScales[column * p.rowUnits + unit];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        const uvec4 octet = inputs[p.inputOctets + (4 * column + i) * p.rowUnits + unit];
        if (IS_FLOAT) {
            [[unroll]] for (uint r = 0; r < 4; ++r) floats[r] += dotOctets(weights[r][i], octet);
            continue;
        }
        [[unroll]] for (uint pair = 0; pair < 4; ++pair) {
            [[unroll]] for (uint r = 0; r < 4; ++r) {
                pairs[r] = fma(unpackFloat2x16(weights[r][i][pair]), unpackFloat2x16(octet[pair]), pairs[r]);
            }
        }
    }
    if (IS_FLOAT) return scale * floats;
    return scale * weightScales * vec4(pairs[0].x + pairs[0].y, pairs[1].x + pairs[1].y, pairs[2].x + pairs[2].y, pairs[3].x + pairs[3].y);
}

// Adds up four neighbouring threads' rows, so that each ends with one row.
float sumOfOwnRow(vec4 rows) {
    const bool odd = (gl_SubgroupInvocationID & 1) != 0, high = (gl_SubgroupInvocationID & 2) != 0;
    const vec2 two = (odd ? rows.yw : rows.xz) + subgroupShuffleXor(odd ? rows.xz : rows.yw, 1);
    return (high ? two.y : two.x) + subgroupShuffleXor(high ? two.x : two.y, 2);
}

// Leaves each thread's part of a row in `threadSums`.
void multiplyRows(uint expert, uint columnCount) {
    const uvec2 first = rowAt(4 * (thread >> rowShift));
    const uvec4 rows = min(first.y + uvec4(0, 1, 2, 3), p.rows[first.x] - 1);
    const uvec4 starts = p.weights[first.x] + (expert * p.expertRows + rows) * p.rowBytes;
    const uint firstUnit = thread & (p.rowThreads - 1);

    vec4 sums[COLUMNS];
    uint inputColumns[COLUMNS];
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        sums[c] = vec4(0);
        inputColumns[c] = resultColumn(min(c, columnCount - 1)) / (ROUTING == DENSE ? 1 : p.sharing);
    }
    if (ROUTING == SUMMED) {
        [[dont_unroll]] for (uint at = firstUnit; at < p.columns * p.rowUnits; at += p.rowThreads) {
            const uint choice = at / p.rowUnits, unit = at % p.rowUnits, chosen = ids[choice];
            if (chosen == NONE) continue;
            decodeRows(starts + chosen * p.expertRows * p.rowBytes, unit);
            sums[0] += scaleOf(chosen) * routerWeightOf(choice) * multiply(choice / p.sharing, unit);
        }
    } else if (expert != NONE) {
        [[dont_unroll]] for (uint unit = firstUnit; unit < p.rowUnits; unit += p.rowThreads) {
            decodeRows(starts, unit);
            // With no branch between dense columns, their loads can start early.
            [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
                if (ROUTING == DENSE || c == 0 || c < columnCount) sums[c] += multiply(inputColumns[c], unit);
            }
        }
    }
    [[unroll]] for (uint c = 0; c < COLUMNS; ++c) {
        if (ROUTING == DENSE || c < columnCount) threadSums[c * THREADS + thread] = sumOfOwnRow(sums[c]);
    }
}

// The result of the workgroup's `index`-th row, but for the addends.
float valueOf(uint index, uint c, uint expert) {
    float sum = 0;
    for (uint part = 0; part < p.rowThreads; part += 8) {
        const uint at = c * THREADS + (index / 4 << rowShift) + part + index % 4;
        sum += threadSums[at] + threadSums[at + 4];
    }
    const uvec2 row = rowAt(index);
    if (ROUTING == DENSE) return sum + biasOf(row.x, 0, row.y);
    if (ROUTING != SUMMED) return (sum * scaleOf(expert) + biasOf(row.x, expert, row.y)) * routerWeightOf(resultColumn(c));
    if (p.biases[0] == NONE) return sum;
    for (uint choice = 0; choice < p.columns; ++choice) sum += biasOf(0, ids[choice], row.y) * routerWeightOf(choice);
    return sum;
}

vec4 gatedValuesAt(uint at) { return vec4(gatedValues[at], gatedValues[at + 1], gatedValues[at + 2], gatedValues[at + 3]); }

void storeGated(uint expert, uint columnCount) {
    for (uint i = thread; i < 32 * columnCount; i += THREADS) {
        const uint index = i % 32, c = i / 32;
        gatedValues[i] = gated(p.activation, valueOf(index, c, expert), valueOf(32 + index, c, expert), p.alpha, p.limit);
        if ((p.present & VALUES) != 0) storeResult(0, rowAt(index).y, resultColumn(c), gatedValues[i]);
    }
    barrier();
    if (p.copy.units == 0 || thread >= 4 * columnCount) return;
    const Octet own = Octet(gatedValuesAt(8 * thread), gatedValuesAt(8 * thread + 4));
    storeUnit(p.copy, resultColumn(thread / 4), gl_WorkGroupID.x, thread % 4, own);
}

void main() {
    const uint columnCount = ROUTING == DENSE ? min(p.columns - firstColumn, COLUMNS) : ROUTING == GROUPED ? routes[firstColumn].z : 1;
    if (columnCount == 0) return;
    const uint expert = ROUTING == GROUPED ? routes[firstColumn].y : ROUTING == CHOICE ? ids[firstColumn] : 0;
    fillTable();
    multiplyRows(expert, columnCount);
    barrier();

    if (ROUTING != SUMMED && p.activation != 0) {
        storeGated(expert, columnCount);
        return;
    }
    for (uint i = thread; i < columnCount * groupRows; i += THREADS) {
        const uint index = i & (groupRows - 1), c = i >> findLSB(groupRows);
        const uvec2 row = rowAt(index);
        if (row.y < p.rows[row.x]) storeResult(row.x, row.y, resultColumn(c), valueOf(index, c, expert));
    }
}
