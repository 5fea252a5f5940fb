#version 450
// The `Conversion` of include/columns.h. A workgroup takes one column, or a piece of one, for one of the copies.
#include "common.glsl"
#include "activations.glsl"
#include "columns.glsl"

layout(constant_id = 1) const uint LAYOUT = 0;
layout(constant_id = 2) const bool NORM = false;
layout(constant_id = 3) const uint ACTIVATION = 0;

// Where a tensor's rows lie, in quads.
struct Rows {
    uint size;
    uint perPlane;
    uint stride;
    uint planeStride;
};

layout(push_constant) uniform Parameters {
    Copy copies[3];
    Rows values;
    Rows gates;
    uint columns;
    bool writesValues;
    float epsilon;
    float alpha;
    float limit;
} p;

layout(binding = 1) readonly buffer Values { vec4 values[]; };
// The norm's weights, or the gates.
layout(binding = 2) readonly buffer Factors { vec4 factors[]; };

shared vec2 partials[THREADS / 8];

uint column = gl_WorkGroupID.x;
uint octets = 4 * p.copies[0].units;

uint placeOf(Rows rows, uint octet) {
    const uint quad = 2 * (column * octets + octet), row = quad / rows.size;
    return quad % rows.size + row % rows.perPlane * rows.stride + row / rows.perPlane * rows.planeStride;
}

// All but the norm's division. `squares` gains the squares that decide that.
Octet computed(uint octet, inout float squares) {
    const uint at = placeOf(p.values, octet);
    Octet own = Octet(values[at], values[at + 1]);
    if (NORM) {
        squares += dot(own.low, own.low) + dot(own.high, own.high);
        own = Octet(own.low * factors[2 * octet], own.high * factors[2 * octet + 1]);
    } else if (ACTIVATION != 0) {
        const uint gate = placeOf(p.gates, octet);
        own = Octet(gatedQuad(ACTIVATION, factors[gate], own.low, p.alpha, p.limit),
                    gatedQuad(ACTIVATION, factors[gate + 1], own.high, p.alpha, p.limit));
    }
    return own;
}

// Both are a sum of squares and a largest size.
vec2 combined(vec2 a, vec2 b) { return vec2(a.x + b.x, max(a.y, b.y)); }

vec2 combinedOverEight(vec2 totals) {
    [[unroll]] for (uint apart = 1; apart < 8; apart *= 2) totals = combined(totals, subgroupShuffleXor(totals, apart));
    return totals;
}

vec2 totalsOfColumn() {
    const uint thread = gl_LocalInvocationID.x;
    vec2 totals = vec2(0);
    for (uint octet = thread; octet < octets; octet += THREADS) {
        totals.y = max(totals.y, largestOf(computed(octet, totals.x)));
    }
    totals = combinedOverEight(totals);
    if (thread % 8 == 0) partials[thread / 8] = totals;
    barrier();
    totals = vec2(0);
    [[unroll]] for (uint i = 0; i < THREADS / 64; ++i) totals = combined(totals, partials[8 * i + thread % 8]);
    return combinedOverEight(totals);
}

void main() {
    const Copy copy = p.copies[gl_WorkGroupID.z];
    const vec2 totals = NORM || LAYOUT != UNITS ? totalsOfColumn() : vec2(0);
    const float factor = NORM ? inversesqrt(totals.x / (8 * octets) + p.epsilon) : 1;
    // Matrices sum in f32, so their numbers can use all of f16's range.
    const float scale = scaleFor(totals.y * factor, 14);

    for (uint place = gl_WorkGroupID.y * THREADS + gl_LocalInvocationID.x; place < octets; place += gl_NumWorkGroups.y * THREADS) {
        const uint octet = octetIndex(copy.order, place / 4, place % 4);
        float unused = 0;
        Octet own = computed(octet, unused);
        own = Octet(own.low * factor, own.high * factor);
        if (p.writesValues && gl_WorkGroupID.z == 0) {
            resultQuads[2 * (column * octets + octet)] = own.low;
            resultQuads[2 * (column * octets + octet) + 1] = own.high;
        }
        if (LAYOUT != UNITS) {
            if (place == 0) result[copy.scales + column] = scale;
            resultOctets[copy.octets + placeIn(LAYOUT, p.columns, column, place)] = scaledOctet(own, scale);
        } else {
            storeUnit(copy, column, place / 4, place % 4, own);
        }
    }
}
