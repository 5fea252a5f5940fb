// Attention's two products for devices with no cooperative matrices. It needs no subgroup of any particular size.

const uint LANE_OCTETS = PART_OCTETS / ROW_LANES;
vec4 sums[2 * LANE_OCTETS];

void takeQueries() {
    for (uint octet = part * ROW_LANES + rowLane; octet < KEY_SIZE / 8; octet += PARTS * ROW_LANES) {
        tile[TILE_SIZE + row * KEY_STRIDE + octet] = queryOctet(row, octet);
    }
}

void clearSums() {
    [[unroll]] for (uint i = 0; i < 2 * LANE_OCTETS; ++i) sums[i] = vec4(0);
}

void multiplyKeys() {
    for (uint quad = rowLane; quad < CELLS / 4; quad += ROW_LANES) {
        vec4 four = vec4(0);
        for (uint octet = part; octet < KEY_SIZE / 8; octet += PARTS) {
            const uvec4 query = tile[TILE_SIZE + row * KEY_STRIDE + octet];
            [[unroll]] for (uint i = 0; i < 4; ++i) four[i] += dotOctets(query, tile[(4 * quad + i) * KEY_STRIDE + octet]);
        }
        scores[(subgroup * GROUP_ROWS + row % GROUP_ROWS) * SCORE_STRIDE + quad] = four;
    }
}

float highestOfRow(float highest, uint firstCell) {
    vec4 four = vec4(highest);
    [[unroll]] for (uint quad = 0; quad < CELLS / 4; ++quad) four = max(four, visibleScores(quad, firstCell));
    return max(max(four.x, four.y), max(four.z, four.w));
}

void correctSums() {
    [[unroll]] for (uint i = 0; i < 2 * LANE_OCTETS; ++i) sums[i] *= corrections[row];
}

void multiplyValues() {
    [[dont_unroll]] for (uint quad = 0; quad < CELLS / 4; ++quad) {
        const vec4 weight = fromHalves(weights[2 * row * WEIGHT_STRIDE + quad]);
        [[unroll]] for (uint c = 0; c < 4; ++c) {
            [[unroll]] for (uint i = 0; i < LANE_OCTETS; ++i) {
                const uvec4 octet = tile[(4 * quad + c) * VALUE_STRIDE + part * PART_OCTETS + i * ROW_LANES + rowLane];
                sums[2 * i] += weight[c] * fromHalves(octet.xy);
                sums[2 * i + 1] += weight[c] * fromHalves(octet.zw);
            }
        }
    }
}

void storeSums(uint at, bool wanted) {
    [[unroll]] for (uint i = 0; i < 2 * LANE_OCTETS; ++i) {
        if (wanted) partialSums[at + 2 * (i / 2 * ROW_LANES + rowLane) + i % 2] = orderAs(VALUE_TYPE, sums[i]);
    }
}
