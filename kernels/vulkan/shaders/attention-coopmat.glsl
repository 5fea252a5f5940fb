// Attention's two products with cooperative matrices. Which lane holds which element is the driver's choice, so
// whatever depends on the row goes through shared memory.

LeftMatrix heldQueries[QUERIES_IN_REGISTERS ? KEY_SIZE / 16 : 1];
SumMatrix sums[PART_OCTETS / 2];

void takeQueries() {
    if (!QUERIES_IN_REGISTERS) return;
    [[unroll]] for (uint i = 0; i < KEY_SIZE / 16; ++i) coopMatLoad(heldQueries[i], tile, 2 * i, KEY_STRIDE, BY_ROWS);
}

void clearSums() {
    [[unroll]] for (uint i = 0; i < PART_OCTETS / 2; ++i) sums[i] = SumMatrix(0);
}

void multiplyKeys() {
    SumMatrix products[CELLS / 16];
    [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) products[c] = SumMatrix(0);
    [[unroll]] for (uint i = 0; i < KEY_SIZE / 16; ++i) {
        LeftMatrix query;
        if (QUERIES_IN_REGISTERS) query = heldQueries[QUERIES_IN_REGISTERS ? i : 0];
        else coopMatLoad(query, tile, TILE_SIZE + 16 * group * KEY_STRIDE + 2 * i, KEY_STRIDE, BY_ROWS);
        [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) {
            RightMatrix keys;
            coopMatLoad(keys, tile, 16 * c * KEY_STRIDE + 2 * i, KEY_STRIDE, BY_COLUMNS);
            products[c] = coopMatMulAdd(query, keys, products[c]);
        }
    }
    [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) {
        coopMatStore(products[c], scores, 16 * group * SCORE_STRIDE + 4 * c, SCORE_STRIDE, BY_ROWS);
    }
}

float highestOfRow(float highest, uint firstCell) {
    [[unroll]] for (uint apart = 16; apart < LANES; apart *= 2) highest = max(highest, subgroupShuffleXor(highest, apart));
    return highest;
}

void multiplyValues() {
    if (subgroupAny(corrections[row] != 1)) {
        // A stride of zero gives every column the same factors.
        SumMatrix factors;
        coopMatLoad(factors, corrections, 16 * group, 0, BY_COLUMNS);
        [[unroll]] for (uint i = 0; i < PART_OCTETS / 2; ++i) sums[i] = sums[i] * factors;
    }
    [[unroll]] for (uint c = 0; c < CELLS / 16; ++c) {
        LeftMatrix weight;
        coopMatLoad(weight, weights, 32 * group * WEIGHT_STRIDE + 4 * c, 2 * WEIGHT_STRIDE, BY_ROWS);
        [[unroll]] for (uint i = 0; i < PART_OCTETS / 2; ++i) {
            RightMatrix values;
            coopMatLoad(values, tile, 16 * c * VALUE_STRIDE + part * PART_OCTETS + 2 * i, VALUE_STRIDE, BY_ROWS);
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
