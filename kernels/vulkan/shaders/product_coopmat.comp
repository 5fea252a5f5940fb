#version 450
// Dense weights times COLUMN_TILES matrices of 16 columns. A workgroup takes ROWS rows, and walks along them in
// steps: each thread dequantizes one unit into shared memory, and each subgroup multiplies its own slice of the step. So a
// weight is read and dequantized once, for all those columns. The subgroups' sums are added at the end, in a fixed order.
#define COOPMAT
#include "product.glsl"
#include "dequantize-weights.glsl"

layout(constant_id = 1) const uint LANES = 32;
layout(constant_id = 3) const uint ROWS = 32;
layout(constant_id = 4) const uint COLUMN_TILES = 1;

const uint SUBGROUPS = THREADS / LANES;
const uint STEP_UNITS = THREADS / ROWS;
const uint ROW_TILES = ROWS / 16;
// A subgroup's share of a step, in tiles of 16 values.
const uint SLICE = 2 * STEP_UNITS / SUBGROUPS;
// An odd stride spreads a column over the banks of shared memory.
const uint STRIDE = 4 * STEP_UNITS + 1;
const uint SUMS_SIZE = SUBGROUPS * 16 * ROWS / 4;
shared uvec4 staged[ROWS * STRIDE > SUMS_SIZE ? ROWS * STRIDE : SUMS_SIZE];

SumMatrix sums[COLUMN_TILES * ROW_TILES];

uint firstColumn() { return gl_WorkGroupID.y * 16 * COLUMN_TILES; }

void multiply(uint firstTile) {
    [[unroll]] for (uint i = 0; i < SLICE; ++i) {
        const uint tile = gl_SubgroupID * SLICE + i;
        const uint at = p.inputOctets + placeIn(MATRICES, p.columns, firstColumn(), 2 * min(firstTile + tile, 2 * p.rowUnits - 1));
        // Columns past the last hold whatever follows in the buffer, and their sums are never stored.
        RightMatrix columns[COLUMN_TILES];
        [[unroll]] for (uint c = 0; c < COLUMN_TILES; ++c) coopMatLoad(columns[c], inputs, at + 32 * c, 2, BY_COLUMNS);
        [[unroll]] for (uint r = 0; r < ROW_TILES; ++r) {
            LeftMatrix weights;
            coopMatLoad(weights, staged, 16 * r * STRIDE + 2 * tile, STRIDE, BY_ROWS);
            [[unroll]] for (uint c = 0; c < COLUMN_TILES; ++c) {
                sums[c * ROW_TILES + r] = coopMatMulAdd(weights, columns[c], sums[c * ROW_TILES + r]);
            }
        }
    }
}

// `own` is the workgroup's matrix and its first row.
void storeSums(uvec2 own, uint tile) {
    for (uint i = gl_LocalInvocationID.x; i < 16 * ROWS; i += THREADS) {
        const uint row = own.y + i % ROWS, column = firstColumn() + 16 * tile + i / ROWS;
        float sum = 0;
        [[unroll]] for (uint s = 0; s < SUBGROUPS; ++s) sum += uintBitsToFloat(staged[s * 4 * ROWS + i / 4][i % 4]);
        if (row >= p.rows[own.x] || column >= p.columns) continue;
        storeResult(own.x, row, column, sum * inputScales[column] + biasOf(own.x, 0, row));
    }
}

void main() {
    // Eight threads in a row take two units of four rows, which fall in different banks.
    const uint thread = gl_LocalInvocationID.x;
    const uint unit = thread % 2 + thread / 8 % (STEP_UNITS / 2) * 2;
    const uint row = thread / 2 % 4 + thread / (4 * STEP_UNITS) * 4;
    const uvec2 own = matrixAndRow(findLSB(ROWS));
    const uint start = p.weights[own.x] + min(own.y + row, p.rows[own.x] - 1) * p.rowBytes;

    Unit next = fetchWeights(start, min(unit, p.rowUnits - 1));
    fillTable();
    [[unroll]] for (uint i = 0; i < COLUMN_TILES * ROW_TILES; ++i) sums[i] = SumMatrix(0);
    [[dont_unroll]] for (uint first = 0; first < p.rowUnits; first += STEP_UNITS) {
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            const uvec4 octet = decodeWeights(next, first + unit, i);
            staged[row * STRIDE + 4 * unit + i] = first + unit < p.rowUnits ? octet : uvec4(0);
        }
        next = fetchWeights(start, min(first + STEP_UNITS + unit, p.rowUnits - 1));
        barrier();
        multiply(2 * first);
        barrier();
    }

    [[unroll]] for (uint c = 0; c < COLUMN_TILES; ++c) {
        [[unroll]] for (uint r = 0; r < ROW_TILES; ++r) {
            coopMatStore(sums[c * ROW_TILES + r], staged, gl_SubgroupID * 4 * ROWS + 4 * r, ROWS / 4, BY_COLUMNS);
        }
        barrier();
        storeSums(own, c);
        barrier();
    }
}
