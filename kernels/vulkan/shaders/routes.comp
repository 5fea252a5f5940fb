#version 450
// The `Routes` of include/product.h. A workgroup lists the columns of one expert, and the last those of no expert. Their
// order is left to chance, which changes no sum.
#include "common.glsl"

layout(constant_id = 1) const uint GROUP = 4;

layout(push_constant) uniform Parameters {
    uint columns;
    uint choices;
    // Zero if there are no ids.
    uint tokenStride;
    uint tile;
} p;

layout(binding = 0) writeonly buffer Routes { uvec4 routes[]; };
layout(binding = 1) readonly buffer Ids { uint ids[]; };

shared uint ofLowerExperts;
shared uint ofOwnExpert;
shared uint listed;

uint noExpert = gl_NumWorkGroups.x - 1;

uint expertOf(uint column) {
    const uint choice = column % p.choices;
    return p.tokenStride == 0 ? choice : min(ids[column / p.choices * p.tokenStride + choice], noExpert);
}

void main() {
    const uint thread = gl_LocalInvocationID.x, own = gl_WorkGroupID.x, id = own == noExpert ? ~0u : own;
    if (thread == 0) ofLowerExperts = ofOwnExpert = listed = 0;
    barrier();
    uint lower = 0, equal = 0;
    for (uint column = thread; column < p.columns; column += THREADS) {
        const uint expert = expertOf(column);
        lower += uint(expert < own);
        equal += uint(expert == own);
    }
    if (lower != 0) atomicAdd(ofLowerExperts, lower);
    if (equal != 0) atomicAdd(ofOwnExpert, equal);
    barrier();

    const uint first = ofLowerExperts, count = ofOwnExpert;
    for (uint column = thread; equal != 0; column += THREADS) {
        if (expertOf(column) != own) continue;
        const uint place = atomicAdd(listed, 1);
        routes[first + place] = uvec4(column, id, place % GROUP == 0 ? min(count - place, GROUP) : 0, 0);
        --equal;
    }
    // An expert's tiles start where they would if each lower expert had needed one more than its columns fill.
    const uint firstTile = first / p.tile + own, tiles = (first + count) / p.tile + own + 1 - firstTile;
    for (uint i = thread; i < tiles; i += THREADS) {
        const uint before = min(i * p.tile, count);
        routes[p.columns + firstTile + i] = uvec4(first + before, id, min(count - before, p.tile), 0);
    }
}
