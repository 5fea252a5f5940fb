#version 450
// Follows delta_net.comp where that divides each head into pieces, and finishes its result in place.
#define RESULT_ACCESS
#include "common.glsl"
#include "columns.glsl"
#include "sums.glsl"

layout(constant_id = 1) const bool SIGMOID_GATES = false;
layout(constant_id = 2) const uint HEAD = 128;

layout(push_constant) uniform Parameters {
    Copy copy;
    uint heads;
    float epsilon;
} p;

layout(binding = 1) readonly buffer Gates { vec4 gates[]; };
layout(binding = 2) readonly buffer Norm { vec4 norm[]; };

vec4 scannedQuad(uint row, uint quad) { return resultQuads[row * HEAD / 4 + quad]; }

#include "delta-gates.glsl"

void main() {
    const uint token = gl_WorkGroupID.y, head = gl_GlobalInvocationID.x / (HEAD / 8), place = gl_LocalInvocationID.x % (HEAD / 8);
    const uint row = token * p.heads + min(head, p.heads - 1), octet = octetIndex(p.copy.order, place / 4, place % 4);
    const Octet own = gatedOctet(row, octet, gateAt(row, octet));
    // Other threads read this octet for the norm.
    memoryBarrierBuffer();
    barrier();
    if (head < p.heads) storeOctet(token, p.heads, head, place, own);
}
