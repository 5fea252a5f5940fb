#version 450
// The `Conversion` of include/columns.h.
#include "common.glsl"
#include "activations.glsl"
#include "columns.glsl"

layout(constant_id = 1) const uint LAYOUT = 0;
layout(constant_id = 2) const uint HELD = 1;
layout(constant_id = 3) const bool NORM = false;
layout(constant_id = 4) const uint ACTIVATION = 0;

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

const uint NORMS = NORM ? 1 : 0;

uint column = gl_WorkGroupID.x;
uint octets = 4 * p.copies[0].units;

uint placeOf(Rows rows, uint octet) {
    const uint quad = 2 * (column * octets + octet), row = quad / rows.size;
    return quad % rows.size + row % rows.perPlane * rows.stride + row / rows.perPlane * rows.planeStride;
}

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

#include "conversion.glsl"

void main() { convertColumn(); }
