#version 450
// The `Routes` of include/product.h. A workgroup finds the place of one column.
#include "common.glsl"

layout(constant_id = 1) const uint GROUP = 4;

layout(push_constant) uniform Parameters {
    uint choices;
    uint tokenStride;
} p;

layout(binding = 0) writeonly buffer Routes { uvec4 routes[]; };
layout(binding = 1) readonly buffer Ids { uint ids[]; };

shared uint ofLowerExperts;
shared uint earlier;
shared uint remaining;

uint expertOf(uint column) { return ids[column / p.choices * p.tokenStride + column % p.choices]; }

void main() {
    const uint column = gl_WorkGroupID.x, expert = expertOf(column);
    if (gl_LocalInvocationID.x == 0) ofLowerExperts = earlier = remaining = 0;
    barrier();
    for (uint other = gl_LocalInvocationID.x; other < gl_NumWorkGroups.x; other += THREADS) {
        const uint its = expertOf(other);
        if (its < expert) atomicAdd(ofLowerExperts, 1);
        if (its == expert && other < column) atomicAdd(earlier, 1);
        if (its == expert && other >= column) atomicAdd(remaining, 1);
    }
    barrier();
    if (gl_LocalInvocationID.x == 0) {
        routes[ofLowerExperts + earlier] = uvec4(column, expert, earlier % GROUP == 0 ? min(remaining, GROUP) : 0, 0);
    }
}
