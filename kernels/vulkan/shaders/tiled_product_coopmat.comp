#version 450
// Weights times many columns. A workgroup takes ROWS rows and COLUMNS columns, which for experts are one tile of `routes`.
// It walks along the rows in steps of STEP_UNITS units. While the subgroups multiply one step from shared memory, each
// its own block of the result, the next step's weights and inputs are on their way to registers.
#define COOPMAT
#include "product.glsl"
#include "dequantize-weights.glsl"

layout(constant_id = 1) const uint LANES = 32;
layout(constant_id = 3) const bool EXPERTS = false;
layout(constant_id = 4) const uint ROWS = 128;
layout(constant_id = 5) const uint COLUMNS = 128;
// A subgroup's block has this many matrices of 16 rows. It is even.
layout(constant_id = 6) const uint ROW_TILES = 4;
layout(constant_id = 7) const uint STEP_UNITS = 2;
// With two planes of shared memory, a step is staged while the one before is still being read.
layout(constant_id = 8) const uint PLANES = 1;

const uint SUBGROUPS = THREADS / LANES;
const uint ROW_BLOCKS = ROWS / 16 / ROW_TILES;
const uint COLUMN_BLOCKS = SUBGROUPS / ROW_BLOCKS;
const uint COLUMN_TILES = COLUMNS / 16 / COLUMN_BLOCKS;
const uint STEP_OCTETS = 4 * STEP_UNITS;
const uint WEIGHT_PASSES = (ROWS * STEP_UNITS + THREADS - 1) / THREADS;
const uint INPUT_PASSES = (COLUMNS * STEP_OCTETS + THREADS - 1) / THREADS;

// Odd strides spread a column over the banks of shared memory.
const uint STRIDE = STEP_OCTETS + 1;
const uint PLANE = (ROWS + COLUMNS) * STRIDE;
// The sums leave through shared memory too, 32 rows by 16 columns at a time for each subgroup.
const uint SUMS_STRIDE = 9;
const uint SUMS_SIZE = SUBGROUPS * 16 * SUMS_STRIDE;
shared uvec4 staged[PLANES * PLANE > SUMS_SIZE ? PLANES * PLANE : SUMS_SIZE];

uint thread = gl_LocalInvocationID.x;
// The workgroup's matrix and first row. A gated product counts its rows in the order of the next product's input.
uvec2 origin;
uint expert = 0;
uint firstColumn;
uint columnCount;
uint inputCount = p.columns / p.sharing;

SumMatrix sums[COLUMN_TILES * ROW_TILES];
uint rowStarts[WEIGHT_PASSES];
uint inputStarts[INPUT_PASSES];
Unit nextWeights[WEIGHT_PASSES];
uvec4 nextInputs[INPUT_PASSES];

uint resultColumn(uint c) {
    const uint entry = firstColumn + min(c, columnCount - 1);
    return EXPERTS ? routes[entry].x : entry;
}

// A gated product takes 16 rows of the gate and then the same 16 of the other matrix, in turns.
uint gatedPlace(uint index) { return origin.y / 8 + index / 32 * 2 + index / 8 % 2; }

// The matrix and the row of the workgroup's `index`-th row.
uvec2 rowAt(uint index) {
    if (p.activation == 0) return origin + uvec2(0, index);
    const uint place = gatedPlace(index);
    return uvec2(index / 16 % 2, 8 * octetIndex(p.copy.order, place / 4, place % 4) + index % 8);
}

// The row and the unit of a step that a thread decodes. Eight threads in a row write to different banks. Where a
// step has fewer units than there are threads, two threads decode the same one, which spares a branch.
uvec2 weightLoad(uint pass) {
    const uint i = (thread + pass * THREADS) % (ROWS * STEP_UNITS);
    if (STEP_UNITS <= 2) return uvec2(i / STEP_UNITS, i % STEP_UNITS);
    return uvec2(i / 2 % 4 + i / (4 * STEP_UNITS) * 4, i % 2 + i / 8 % (STEP_UNITS / 2) * 2);
}

// The column and the octet of a step that a thread copies.
uvec2 inputLoad(uint pass) {
    const uint i = (thread + pass * THREADS) % (COLUMNS * STEP_OCTETS), column = i / STEP_OCTETS;
    return uvec2(STEP_UNITS == 1 ? column / 8 * 8 + column % 2 * 4 + column / 2 % 4 : column, i % STEP_OCTETS);
}

// A row is a multiple of two units, so a longer step can reach past its end.
bool isInRow(uint unit) { return STEP_UNITS <= 2 || unit < p.rowUnits; }

void fetchStep(uint firstUnit) {
    [[unroll]] for (uint pass = 0; pass < WEIGHT_PASSES; ++pass) {
        const uint unit = firstUnit + weightLoad(pass).y;
        nextWeights[pass] = fetchWeights(rowStarts[pass], isInRow(unit) ? unit : 0);
    }
    [[unroll]] for (uint pass = 0; pass < INPUT_PASSES; ++pass) {
        const uint at = inputStarts[pass] + placeIn(TILES, inputCount, 0, 4 * firstUnit);
        nextInputs[pass] = inputs[isInRow(firstUnit + inputLoad(pass).y / 4) ? at : p.inputOctets];
    }
}

void stageStep(uint firstUnit, uint plane) {
    [[unroll]] for (uint pass = 0; pass < WEIGHT_PASSES; ++pass) {
        const uvec2 load = weightLoad(pass);
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            const uvec4 octet = decodeWeights(nextWeights[pass], firstUnit + load.y, i);
            staged[plane + load.x * STRIDE + 4 * load.y + i] = isInRow(firstUnit + load.y) ? octet : uvec4(0);
        }
    }
    [[unroll]] for (uint pass = 0; pass < INPUT_PASSES; ++pass) {
        const uvec2 load = inputLoad(pass);
        staged[plane + (ROWS + load.x) * STRIDE + load.y] = nextInputs[pass];
    }
}

uint rowOfTile(uint r) { return 16 * (gl_SubgroupID % ROW_BLOCKS * ROW_TILES + r); }

// The subgroups take the columns' tiles in turns, so that an expert with few columns still has work for all.
uint columnOfTile(uint c) { return 16 * (c * COLUMN_BLOCKS + gl_SubgroupID / ROW_BLOCKS); }

// Multiplies a subgroup's first `tiles` tiles of columns.
void multiplyStep(uint plane, uint tiles) {
    [[unroll]] for (uint octet = 0; octet < STEP_OCTETS; octet += 2) {
        LeftMatrix weights[ROW_TILES];
        [[unroll]] for (uint r = 0; r < ROW_TILES; ++r) coopMatLoad(weights[r], staged, plane + rowOfTile(r) * STRIDE + octet, STRIDE, BY_ROWS);
        [[unroll]] for (uint c = 0; c < COLUMN_TILES; ++c) {
            if (c >= tiles) continue;
            RightMatrix columns;
            coopMatLoad(columns, staged, plane + (ROWS + columnOfTile(c)) * STRIDE + octet, STRIDE, BY_COLUMNS);
            [[unroll]] for (uint r = 0; r < ROW_TILES; ++r) {
                sums[c * ROW_TILES + r] = coopMatMulAdd(weights[r], columns, sums[c * ROW_TILES + r]);
            }
        }
    }
}

// A load begins and ends within one turn, with no branch between. RADV waits for a load that a loop carries into its next
// turn, and it moves a load past any branch that precedes its use.
void multiplySteps(uint tiles) {
    uint plane = 0;
    [[dont_unroll]] for (uint next = STEP_UNITS; next < p.rowUnits; next += STEP_UNITS) {
        fetchStep(next);
        multiplyStep(plane, tiles);
        if (PLANES == 1) barrier();
        if (PLANES == 2) plane = PLANE - plane;
        stageStep(next, plane);
        barrier();
    }
    multiplyStep(plane, tiles);
    barrier();
}

void multiplyRows() {
    [[unroll]] for (uint pass = 0; pass < WEIGHT_PASSES; ++pass) {
        const uvec2 row = rowAt(weightLoad(pass).x);
        rowStarts[pass] = p.weights[row.x] + (expert * p.expertRows + min(row.y, p.rows[row.x] - 1)) * p.rowBytes;
    }
    [[unroll]] for (uint pass = 0; pass < INPUT_PASSES; ++pass) {
        const uvec2 load = inputLoad(pass);
        inputStarts[pass] = p.inputOctets + placeIn(TILES, inputCount, resultColumn(load.x) / p.sharing, load.y);
    }
    fetchStep(0);
    fillTable();
    stageStep(0, 0);
    barrier();
    // An expert's last tile is seldom full, so there are loops for a quarter and for a half of the columns too.
    if (EXPERTS && COLUMN_TILES >= 4 && 4 * columnCount <= COLUMNS) {
        multiplySteps(COLUMN_TILES / 4);
    } else if (EXPERTS && COLUMN_TILES >= 2 && 2 * columnCount <= COLUMNS) {
        multiplySteps(COLUMN_TILES / 2);
    } else {
        multiplySteps(COLUMN_TILES);
    }
}

// The eight sums at `at` in shared memory, with their scales and biases.
Octet valuesAt(uint at, uvec2 row, uint column) {
    const float scale = inputScales[column / p.sharing] * scaleOf(expert);
    Octet values = Octet(scale * uintBitsToFloat(staged[at]), scale * uintBitsToFloat(staged[at + 1]));
    if (p.biases[row.x] != NONE && expert != NONE) {
        const uvec2 biases = (p.biases[row.x] + expert * p.expertRows + min(row.y + uvec2(0, 4), p.rows[row.x] - 4)) / 4;
        values.low += uintBitsToFloat(weightQuads[biases.x]);
        values.high += uintBitsToFloat(weightQuads[biases.y]);
    }
    return Octet(values.low * routerWeightOf(column), values.high * routerWeightOf(column));
}

// Finishes the octet that starts at the workgroup's `index`-th row. Two lanes side by side have 16 rows of a column.
void storeOctet(uint at, uint index, uint c) {
    const uvec2 row = rowAt(index);
    const uint column = resultColumn(c);
    Octet values = valuesAt(at, row, column);
    if (p.activation != 0) {
        const Octet other = valuesAt(at + 4, uvec2(1, row.y), column);
        values = Octet(gatedQuad(p.activation, values.low, other.low, p.alpha, p.limit),
                       gatedQuad(p.activation, values.high, other.high, p.alpha, p.limit));
    }
    float largest = largestOf(values);
    largest = max(largest, subgroupShuffleXor(largest, 1));
    if (c >= columnCount || row.y >= p.rows[row.x]) return;
    if ((p.present & VALUES) != 0) storeResults(row.x, row.y, column, values);
    if (p.copy.units == 0) return;
    // The next product needs one scale for a column, so a gated one keeps to 1 unless its values outgrow f16.
    const float scale = max(scaleFor(largest, 14), p.activation != 0 ? 1 : 0);
    const uint place = p.activation != 0 ? gatedPlace(index) : row.y / 8;
    if (place % 2 == 0) result[p.copy.scales + place / 2 * p.columns + column] = scale;
    resultOctets[p.copy.octets + placeIn(TILES, p.columns, column, place)] = scaledOctet(values, scale);
}

void storeSums() {
    const uint own = gl_SubgroupID * 16 * SUMS_STRIDE, octets = p.activation != 0 ? 2 : 4;
    [[dont_unroll]] for (uint first = 0; first < COLUMN_TILES * ROW_TILES; first += 2) {
        const uint column = columnOfTile(first / ROW_TILES), row = rowOfTile(first % ROW_TILES);
        if (column >= columnCount) break;
        // Registers cannot be indexed by a variable.
        [[unroll]] for (uint i = 0; i < COLUMN_TILES * ROW_TILES; i += 2) {
            if (i != first) continue;
            coopMatStore(sums[i], staged, own, SUMS_STRIDE, BY_COLUMNS);
            coopMatStore(sums[i + 1], staged, own + 4, SUMS_STRIDE, BY_COLUMNS);
        }
        subgroupBarrier();
        [[dont_unroll]] for (uint i = gl_SubgroupInvocationID; i < 16 * octets; i += LANES) {
            const uint c = i >> findLSB(octets), octet = i & (octets - 1);
            storeOctet(own + c * SUMS_STRIDE + 2 * octet, row + 8 * octet, column + c);
        }
        subgroupBarrier();
    }
}

void main() {
    origin = p.activation != 0 ? uvec2(0, gl_WorkGroupID.x * ROWS / 2) : matrixAndRow(findLSB(ROWS));
    firstColumn = gl_WorkGroupID.y * COLUMNS;
    columnCount = min(p.columns - firstColumn, COLUMNS);
    if (EXPERTS) {
        const uvec4 tile = routes[p.columns + gl_WorkGroupID.y];
        firstColumn = tile.x;
        expert = tile.y;
        columnCount = tile.z;
        if (columnCount == 0) return;
    }
    [[unroll]] for (uint i = 0; i < COLUMN_TILES * ROW_TILES; ++i) sums[i] = SumMatrix(0);
    if (expert != NONE) multiplyRows();
    storeSums();
}
