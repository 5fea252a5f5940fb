// Attention's two products with cooperative matrices. Which lane holds which element is the driver's choice, so
// whatever depends on the row goes through shared memory.

// A part's share of a key, in matrices. The last parts can have fewer.
const uint KEY_TILES = (KEY_SIZE / 16 + PARTS - 1) / PARTS;

LeftMatrix heldQueries[KEY_TILES];
SumMatrix sums[PART_OCTETS / 2];

// A matrix past the key's end repeats the last one, and its queries are zeros.
bool isInKey(uint i) { return KEY_SIZE / 16 % PARTS == 0 || part * KEY_TILES + i < KEY_SIZE / 16; }
uint keyOctet(uint i) { return isInKey(i) ? 2 * (part * KEY_TILES + i) : KEY_SIZE / 8 - 2; }

// Each subgroup passes its own through shared memory. If a matrix were set under a condition, RADV would copy it in each
// turn of the main loop.
void takeQueries() {
    uvec4 own[KEY_TILES];
    [[unroll]] for (uint i = 0; i < KEY_TILES; ++i) own[i] = queryOctet(row, keyOctet(i) + rowLane % 2);
    [[unroll]] for (uint i = 0; i < KEY_TILES; ++i) {
        const uint at = 64 * subgroup + i % 2 * 32;
        tile[at + row % 16 * 2 + rowLane % 2] = isInKey(i) ? own[i] : uvec4(0);
        subgroupBarrier();
        coopMatLoad(heldQueries[i], tile, at, 2, BY_ROWS);
    }
}

void clearSums() {
    [[unroll]] for (uint i = 0; i < PART_OCTETS / 2; ++i) sums[i] = SumMatrix(0);
}

void multiplyKeys() {
    SumMatrix products[CELLS / 16];
    [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) products[c] = SumMatrix(0);
    [[unroll]] for (uint i = 0; i < KEY_TILES; ++i) {
        [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) {
            RightMatrix keys;
            coopMatLoad(keys, tile, 16 * c * KEY_STRIDE + keyOctet(i), KEY_STRIDE, BY_COLUMNS);
            products[c] = coopMatMulAdd(heldQueries[i], keys, products[c]);
        }
    }
    [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) {
        coopMatStore(products[c], scores, 16 * subgroup * SCORE_STRIDE + 4 * c, SCORE_STRIDE, BY_ROWS);
    }
}

float highestOfRow(float highest, uint firstCell) {
    [[unroll]] for (uint apart = SOFTMAX_ROWS; apart < LANES; apart *= 2) highest = max(highest, subgroupShuffleXor(highest, apart));
    return highest;
}

void correctSums() {
    if (subgroupAny(corrections[row] != 1)) {
        // A stride of zero gives every column the same factors.
        SumMatrix factors;
        coopMatLoad(factors, corrections, 16 * group, 0, BY_COLUMNS);
        [[unroll]] for (uint i = 0; i < PART_OCTETS / 2; ++i) sums[i] = sums[i] * factors;
    }
}

void multiplyValues() {
    [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) {
        LeftMatrix weight;
        coopMatLoad(weight, weights, 32 * group * WEIGHT_STRIDE + 4 * c, 2 * WEIGHT_STRIDE, BY_ROWS);
        [[unroll]] for (uint i = 0; i < PART_OCTETS / 2; ++i) {
            RightMatrix values;
            const uint octet = part * PART_OCTETS + 2 * i;
            if (TRANSPOSED) coopMatLoad(values, tile, 8 * octet * VALUE_STRIDE + 2 * c, VALUE_STRIDE, BY_COLUMNS);
            else coopMatLoad(values, tile, 16 * c * VALUE_STRIDE + octet, VALUE_STRIDE, BY_ROWS);
            sums[i] = coopMatMulAdd(weight, values, sums[i]);
        }
    }
}

void storeSums(uint at, bool wanted) {
    [[unroll]] for (uint i = 0; i < PART_OCTETS / 2; ++i) {
        coopMatStore(sums[i], tile, 64 * subgroup, 4, BY_ROWS);
        subgroupBarrier();
        [[unroll]] for (uint pass = 0; pass < 4 / ROW_LANES; ++pass) {
            const uint quad = pass * ROW_LANES + rowLane;
            const vec4 four = uintBitsToFloat(tile[64 * subgroup + row % 16 * 4 + quad]);
            if (wanted) partialSums[at + 4 * i + quad] = orderAs(VALUE_TYPE, four);
        }
        subgroupBarrier();
    }
}
