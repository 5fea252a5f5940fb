#version 450
// The Hadamard rotation in blocks of 32, alone or as the last step of the norm or the activation before it.
#include "common.glsl"
#include "rotate.glsl"
#include "sums.glsl"

layout(constant_id = 1) const uint BEFORE = 0;
const uint NOTHING = 0, RMS_NORM = 1, SWIGLU = 2;

layout(push_constant) uniform Parameters {
    uint quads;
    float epsilon;
} p;

layout(binding = 0) readonly buffer Source { vec4 source[]; };
// The norm's weights, or what the gate multiplies.
layout(binding = 1) readonly buffer Factors { vec4 factors[]; };
layout(binding = 2) writeonly buffer Result { vec4 result[]; };

// A workgroup takes a row of `quads`.
void normalizeRow() {
    const uint thread = gl_LocalInvocationID.x, start = gl_WorkGroupID.x * p.quads;
    float sum = 0;
    for (uint i = thread; i < p.quads; i += THREADS) sum += dot(source[start + i], source[start + i]);
    const float scale = inversesqrt(sumOfAll(sum) / (4 * p.quads) + p.epsilon);
    for (uint i = thread; i < p.quads; i += THREADS) result[start + i] = rotate(source[start + i] * scale * factors[i]);
}

void main() {
    if (BEFORE == RMS_NORM) {
        normalizeRow();
        return;
    }
    for (uint i = gl_GlobalInvocationID.x; i < p.quads; i += gl_NumWorkGroups.x * THREADS) {
        const vec4 four = source[i];
        result[i] = rotate(BEFORE == SWIGLU ? four / (1 + exp(-four)) * factors[i] : four);
    }
}
