#version 450
// The `RotatedStore` of include/rotated-store.h. A thread has four values, so eight lanes in a row have one unit, which
// they quantize by the rules of ggml's reference.
#extension GL_EXT_shader_16bit_storage : require
#include "common.glsl"
#include "rotate-block.glsl"
#include "units.glsl"

layout(constant_id = 1) const uint TYPE = 8;
layout(constant_id = 2) const uint BLOCK = 64;

layout(push_constant) uniform Parameters {
    // A token's row, as quads of values and as pairs of bytes in the cache.
    uint rowQuads;
    uint rowPairs;
} p;

layout(binding = 0) readonly buffer Values { vec4 values[]; };
layout(binding = 1) readonly buffer Cells { uvec2 cells[]; };
layout(binding = 2) writeonly buffer Cache { uint16_t cache[]; };

float ofLargerSize(float a, float b) { return abs(a) > abs(b) || (abs(a) == abs(b) && a < b) ? a : b; }

// The value of the unit that is furthest from zero. All eight lanes get the same one.
float peakOf(vec4 four) {
    float peak = ofLargerSize(ofLargerSize(four.x, four.y), ofLargerSize(four.z, four.w));
    [[unroll]] for (uint apart = 1; apart < 8; apart *= 2) peak = ofLargerSize(peak, subgroupShuffleXor(peak, apart));
    return peak;
}

void main() {
    const uint token = gl_WorkGroupID.x, quad = gl_WorkGroupID.y * THREADS + gl_LocalInvocationID.x, lane = quad % 8;
    const vec4 four = rotateBlock(values[token * p.rowQuads + min(quad, p.rowQuads - 1)], BLOCK);
    const float peak = peakOf(four), scale = TYPE == Q8_0 ? abs(peak) / 127 : peak / -8;
    const vec4 steps = scale == 0 ? vec4(0) : four / scale;
    uvec4 bytes = TYPE == Q8_0 ? uvec4(ivec4(round(steps))) & 255 : min(uvec4(steps + 8.5), 15);
    // Q4_0 keeps a unit's last 16 values in the high halves of the bytes of its first 16.
    if (TYPE == Q4_0) bytes |= subgroupShuffleXor(bytes, 4) << 4;

    const uint lanes = TYPE == Q8_0 ? 8 : 4;
    if (quad >= p.rowQuads || lane >= lanes) return;
    const uint unit = cells[token].x * p.rowPairs + quad / 8 * (1 + 2 * lanes);
    if (lane == 0) cache[unit] = uint16_t(packFloat2x16(f16vec2(scale, 0)));
    cache[unit + 1 + 2 * lane] = uint16_t(bytes.x | bytes.y << 8);
    cache[unit + 2 + 2 * lane] = uint16_t(bytes.z | bytes.w << 8);
}
