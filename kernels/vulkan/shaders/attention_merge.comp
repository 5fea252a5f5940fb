#version 450
// Finishes attention: merges a row's partial sums in a fixed order, and divides by their total weight.
// A workgroup takes 128 values of one row, and WAYS of its partial sums at a time.
#include "common.glsl"
#include "rotate-block.glsl"

layout(constant_id = 1) const bool SINKS = false;
// The block of the Hadamard rotation that follows, or 0.
layout(constant_id = 2) const uint ROTATION = 0;

layout(push_constant) uniform Parameters {
    uint merges;
    uint quads;
    uint totalsOffset;
} p;

layout(binding = 0) readonly buffer Plan { uvec4 plan[]; };
layout(binding = 1) readonly buffer Sums { vec4 partialSums[]; };
layout(binding = 1) readonly buffer Totals { vec2 partialTotals[]; };
layout(binding = 2) readonly buffer Sinks { float sinks[]; };
layout(binding = 3) writeonly buffer Result { vec4 result[]; };

const uint WAYS = THREADS / 32;
shared vec4 waySums[THREADS];
shared vec2 wayTotals[WAYS];

vec4 sum = vec4(0);
float reference = -1e30;
float total = 0;

// `totals` is the score that the weights are relative to, as a power of two, and their sum.
void merge(vec4 otherSum, vec2 totals) {
    const float highest = max(reference, totals.x);
    const vec2 factors = exp2(vec2(reference, totals.x) - highest);
    sum = sum * factors.x + otherSum * factors.y;
    total = total * factors.x + totals.y * factors.y;
    reference = highest;
}

void main() {
    const uvec4 entry = plan[p.merges + gl_WorkGroupID.y];
    const uint token = entry.x, firstSlot = entry.y, slots = entry.z;
    const uint head = gl_WorkGroupID.x, heads = gl_NumWorkGroups.x;
    const uint way = gl_LocalInvocationID.x / 32, lane = gl_LocalInvocationID.x % 32;
    const uint quad = gl_WorkGroupID.z * 32 + lane;

    for (uint first = way; first < slots; first += 4 * WAYS) {
        // Four loads are in flight at once.
        vec4 sums[4];
        vec2 totals[4];
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            const uint slot = (firstSlot + min(first + i * WAYS, slots - 1)) * heads + head;
            sums[i] = partialSums[slot * p.quads + min(quad, p.quads - 1)];
            totals[i] = partialTotals[p.totalsOffset + slot];
        }
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            if (first + i * WAYS < slots) merge(sums[i], totals[i]);
        }
    }
    if (WAYS > 1) {
        waySums[gl_LocalInvocationID.x] = sum;
        if (lane == 0) wayTotals[way] = vec2(reference, total);
        barrier();
        [[unroll]] for (uint i = 1; i < WAYS; ++i) {
            if (way == 0) merge(waySums[32 * i + lane], wayTotals[i]);
        }
    }
    if (SINKS) merge(vec4(0), vec2(sinks[head] / log(2.0), 1));
    sum = total == 0 ? vec4(0) : sum / total;
    if (ROTATION != 0) sum = rotateBlock(sum, ROTATION);
    if (way == 0 && quad < p.quads) result[(token * heads + head) * p.quads + quad] = sum;
}
