#version 450
// The operation of include/zaya/merge.h. A workgroup takes a token.
#include "common.glsl"
#include "sums.glsl"

layout(push_constant) uniform Parameters {
    uint quads;
    // From one result to the next, in quads.
    uint stride;
    float epsilon;
} p;

layout(binding = 0) writeonly buffer Results { vec4 results[]; };
layout(binding = 1) readonly buffer Block { vec4 block[]; };
layout(binding = 2) readonly buffer Residual { vec4 residual[]; };
layout(binding = 3) readonly buffer BlockScale { vec4 blockScale[]; };
layout(binding = 4) readonly buffer BlockBias { vec4 blockBias[]; };
layout(binding = 5) readonly buffer ResidualScale { vec4 residualScale[]; };
layout(binding = 6) readonly buffer ResidualBias { vec4 residualBias[]; };
layout(binding = 7) readonly buffer Norm { vec4 norm[]; };

vec4 merged(uint start, uint i) {
    return (block[start + i] + blockBias[i]) * blockScale[i] + (residual[start + i] + residualBias[i]) * residualScale[i];
}

void main() {
    const uint thread = gl_LocalInvocationID.x, start = gl_WorkGroupID.x * p.quads;
    float squares = 0;
    for (uint i = thread; i < p.quads; i += THREADS) {
        const vec4 four = merged(start, i);
        results[start + i] = four;
        squares += dot(four, four);
    }
    const float scale = inversesqrt(sumOfAll(squares) / (4 * p.quads) + p.epsilon);
    for (uint i = thread; i < p.quads; i += THREADS) results[p.stride + start + i] = merged(start, i) * scale * norm[i];
}
