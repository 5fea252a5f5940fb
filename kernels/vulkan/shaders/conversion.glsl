// Computes columns and writes them as include/columns.h lays them out. A workgroup takes one column, or a piece of one,
// for one of the copies. The shader that includes this defines:
// - `p.copies`, `p.columns`, `p.writesValues` and `p.epsilon`;
// - LAYOUT, and NORMS, the number of equal parts of a column that each have a norm;
// - HELD, the octets that a thread computes, and holds while the column's norm and scale are found;
// - `column`, and `octets`, which is its length;
// - `computed(octet, squares)`, which gives all but a norm's division. `squares` gains the squares that decide that.

const uint PARTS = NORMS > 1 ? NORMS : 1;

shared vec2 partials[PARTS][THREADS / 8];

// For each part, a sum of squares and a largest size.
vec2 totals[PARTS];

vec2 combined(vec2 a, vec2 b) { return vec2(a.x + b.x, max(a.y, b.y)); }

vec2 combinedOverEight(vec2 own) {
    [[unroll]] for (uint apart = 1; apart < 8; apart *= 2) own = combined(own, subgroupShuffleXor(own, apart));
    return own;
}

// Finds each part's norm factor from all threads' totals, and returns the column's largest size after those.
float measureColumn(inout vec4 factors) {
    const uint thread = gl_LocalInvocationID.x;
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
        const vec2 ofEight = combinedOverEight(totals[part]);
        if (thread % 8 == 0) partials[part][thread / 8] = ofEight;
    }
    barrier();
    float largest = 0;
    [[unroll]] for (uint part = 0; part < PARTS; ++part) {
        vec2 whole = vec2(0);
        [[unroll]] for (uint i = 0; i < THREADS / 64; ++i) whole = combined(whole, partials[part][8 * i + thread % 8]);
        whole = combinedOverEight(whole);
        if (NORMS > 0) factors[part] = inversesqrt(whole.x / (8 * octets / PARTS) + p.epsilon);
        largest = max(largest, whole.y * factors[part]);
    }
    return largest;
}

// The place in the copy of a thread's i-th octet. Only its last can lie past the column's end.
uint heldPlace(uint i) { return (gl_WorkGroupID.y * HELD + i) * THREADS + gl_LocalInvocationID.x; }
bool isHeld(uint i) { return i + 1 < HELD || heldPlace(i) < octets; }

uint partOf(uint octet) { return PARTS == 1 ? 0 : octet / (octets / PARTS); }

void convertColumn() {
    const Copy copy = p.copies[gl_WorkGroupID.z];
    Octet held[HELD];
    [[unroll]] for (uint part = 0; part < PARTS; ++part) totals[part] = vec2(0);
    [[unroll]] for (uint i = 0; i < HELD; ++i) {
        if (!isHeld(i)) continue;
        const uint octet = octetIndex(copy.order, heldPlace(i) / 4, heldPlace(i) % 4);
        float squares = 0;
        held[i] = computed(octet, squares);
        [[unroll]] for (uint part = 0; part < PARTS; ++part) {
            if (part == partOf(octet)) totals[part] = combined(totals[part], vec2(squares, largestOf(held[i])));
        }
    }
    vec4 factors = vec4(1);
    // Matrices sum in f32, so their numbers can use all of f16's range.
    const float scale = scaleFor(NORMS > 0 || LAYOUT != UNITS ? measureColumn(factors) : 0, 14);

    [[unroll]] for (uint i = 0; i < HELD; ++i) {
        if (!isHeld(i)) continue;
        const uint place = heldPlace(i), octet = octetIndex(copy.order, place / 4, place % 4);
        const float factor = factors[partOf(octet)];
        const Octet own = Octet(held[i].low * factor, held[i].high * factor);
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
