#version 450
// Converts the columns of a product to f16, in the order in which weights of TYPE are decoded. For a mixture of experts
// a column is one token's choice of one expert, and they are sorted by expert.
#include "common.glsl"
#include "units.glsl"

layout(constant_id = 1) const uint TYPE = 2;
// What is read together lies together: [16 values][column] for matrices, and otherwise [column][octet][unit].
layout(constant_id = 2) const bool MATRICES = false;
// The most columns of one expert that a workgroup multiplies, or 0 for dense weights.
layout(constant_id = 3) const uint GROUP = 0;

layout(push_constant) uniform Parameters {
    uint octets;
    uint columns;
    uint choices;
    uint choiceStride;
    uint tokenStride;
    uint idsOffset;
    uint idsStride;
} p;

layout(binding = 0) readonly buffer Source { vec4 source[]; };
layout(binding = 1) readonly buffer Ids { uint ids[]; };
layout(binding = 2) writeonly buffer Inputs { uvec4 inputs[]; };
// For each sorted column: its column in the result, its expert, and the size of a group that starts here.
layout(binding = 3) writeonly buffer Routes { uvec4 routes[]; };

shared uint ofLowerExperts;
shared uint earlier;
shared uint remaining;

uint expertOf(uint column) {
    return ids[p.idsOffset + column / p.choices * p.idsStride + column % p.choices];
}

uint sortedPlace(uint column) {
    if (gl_LocalInvocationID.x == 0) ofLowerExperts = earlier = remaining = 0;
    const uint expert = expertOf(column);
    barrier();
    for (uint other = gl_LocalInvocationID.x; other < p.columns; other += THREADS) {
        const uint its = expertOf(other);
        if (its < expert) atomicAdd(ofLowerExperts, 1);
        if (its == expert && other < column) atomicAdd(earlier, 1);
        if (its == expert && other >= column) atomicAdd(remaining, 1);
    }
    barrier();
    const uint place = ofLowerExperts + earlier;
    if (gl_GlobalInvocationID.x == 0) routes[place] = uvec4(column, expert, earlier % GROUP == 0 ? min(remaining, GROUP) : 0, 0);
    return place;
}

void main() {
    const uint column = gl_WorkGroupID.y;
    const uint octet = min(gl_GlobalInvocationID.x, p.octets - 1);
    const uint at = column / p.choices * p.tokenStride + column % p.choices * p.choiceStride + 2 * octetIndex(TYPE, octet / 4, octet % 4);
    const vec4 low = source[at];
    const vec4 high = source[at + 1];
    const uint place = GROUP > 0 ? sortedPlace(column) : column;
    const uint to = MATRICES ? 2 * (octet / 2 * p.columns + place) + octet % 2
                             : (4 * place + octet % 4) * (p.octets / 4) + octet / 4;
    inputs[to] = uvec4(toHalves(low.xzyw), toHalves(high.xzyw));
}
