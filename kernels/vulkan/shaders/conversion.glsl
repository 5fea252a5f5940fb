// Computes columns and writes them as include/columns.h lays them out. A workgroup takes one column, or a piece of one,
// for one of the copies. The shader that includes this defines:
// - `p.copies`, `p.columns`, `p.writesValues` and `p.epsilon`;
// - LAYOUT, and NORMS, the number of equal parts of a column that each have a norm;
// - `column`, and `octets`, which is its length;
// - `computed(octet, squares, last)`, which gives all but a norm's division. `squares` gains the squares that decide
//   that. `last` is set in one call for each octet.

const uint PARTS = NORMS > 1 ? NORMS : 1;

shared vec2 partials[PARTS][THREADS / 8];

// Both are a sum of squares and a largest size.
vec2 combined(vec2 a, vec2 b) { return vec2(a.x + b.x, max(a.y, b.y)); }

vec2 combinedOverEight(vec2 totals) {
    [[unroll]] for (uint apart = 1; apart < 8; apart *= 2) totals = combined(totals, subgroupShuffleXor(totals, apart));
    return totals;
}

// Finds each part's norm factor, and returns the column's largest size after those.
float measureColumn(inout vec4 factors) {
    const uint thread = gl_LocalInvocationID.x, size = octets / PARTS;
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
        vec2 totals = vec2(0);
        for (uint octet = thread; octet < size; octet += THREADS) {
            totals.y = max(totals.y, largestOf(computed(part * size + octet, totals.x, false)));
        }
        totals = combinedOverEight(totals);
        if (thread % 8 == 0) partials[part][thread / 8] = totals;
    }
    barrier();
    float largest = 0;
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
        vec2 totals = vec2(0);
        [[unroll]] for (uint i = 0; i < THREADS / 64; ++i) totals = combined(totals, partials[part][8 * i + thread % 8]);
        totals = combinedOverEight(totals);
        if (NORMS > 0) factors[part] = inversesqrt(totals.x / (8 * size) + p.epsilon);
        largest = max(largest, totals.y * factors[part]);
    }
    return largest;
}

void convertColumn() {
    const Copy copy = p.copies[gl_WorkGroupID.z];
    vec4 factors = vec4(1);
    // Matrices sum in f32, so their numbers can use all of f16's range.
    const float scale = scaleFor(NORMS > 0 || LAYOUT != UNITS ? measureColumn(factors) : 0, 14);

    for (uint place = gl_WorkGroupID.y * THREADS + gl_LocalInvocationID.x; place < octets; place += gl_NumWorkGroups.y * THREADS) {
        const uint octet = octetIndex(copy.order, place / 4, place % 4);
        const float factor = factors[PARTS == 1 ? 0 : octet / (octets / PARTS)];
        float unused = 0;
        Octet own = computed(octet, unused, gl_WorkGroupID.z == 0);
        own = Octet(own.low * factor, own.high * factor);
        if (p.writesValues && gl_WorkGroupID.z == 0) {
            resultQuads[2 * (column * octets + octet)] = own.low;
            resultQuads[2 * (column * octets + octet) + 1] = own.high;
        }
        if (copy.units == 0) continue;
        if (LAYOUT != UNITS) {
            if (place == 0) result[copy.scales + column] = scale;
            resultOctets[copy.octets + placeIn(LAYOUT, p.columns, column, place)] = scaledOctet(own, scale);
        } else {
            storeUnit(copy, column, place / 4, place % 4, own);
        }
    }
}
