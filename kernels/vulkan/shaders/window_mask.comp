#version 450
// Writes the f16 mask of a chunk's tokens over its own cells, for upstream's attention shader.
#include "common.glsl"

layout(push_constant) uniform Parameters {
    uint windows;
    uint octets;
} p;

layout(binding = 0) readonly buffer Plan { uvec4 plan[]; };
layout(binding = 1) writeonly buffer Mask { uvec4 mask[]; };

void main() {
    const uint token = gl_WorkGroupID.y, octet = gl_GlobalInvocationID.x;
    if (octet >= p.octets) return;
    const uvec2 window = plan[p.windows + token].xy;
    const uint HIDDEN = 0xfc00;
    uvec4 values = uvec4(0);
    [[unroll]] for (uint i = 0; i < 8; ++i) {
        if (8 * octet + i - window.x >= window.y - window.x) values[i / 2] |= HIDDEN << (i % 2 * 16);
    }
    mask[token * p.octets + octet] = values;
}
