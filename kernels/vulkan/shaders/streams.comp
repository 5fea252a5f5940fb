#version 450
// The `StreamStep` of include/streams.h. A column is one token.
#include "common.glsl"
#include "activations.glsl"
#include "columns.glsl"
#include "sums.glsl"

layout(constant_id = 1) const uint LAYOUT = 0;
layout(constant_id = 2) const uint HELD = 1;
layout(constant_id = 3) const uint KIND = 0;
layout(constant_id = 4) const bool FINDS_STRENGTHS = false;

const uint JOIN_GATED = 0, JOIN_MIXED = 1, READ_GATED = 2, READ_MIXED = 3;
const bool JOINS = KIND == JOIN_GATED || KIND == JOIN_MIXED;
const uint NORMS = KIND == JOIN_GATED ? 4 : KIND == READ_GATED ? 0 : 1;

layout(push_constant) uniform Parameters {
    Copy copies[3];
    uint columns;
    bool writesValues;
    float epsilon;
    // These three count quads: a stream's, a token's mixes, and the start of the second result.
    uint quads;
    uint mixQuads;
    uint secondOffset;
    uint iterations;
    float floor;
} p;

layout(binding = 1) readonly buffer Streams { vec4 streams[]; };
layout(binding = 2) readonly buffer Other { vec4 other[]; };
layout(binding = 3) readonly buffer Mixes { vec4 mixes[]; };
layout(binding = 4) readonly buffer Scales { float scales[]; };
layout(binding = 5) readonly buffer Bases { vec4 bases[]; };
layout(binding = 6) readonly buffer Norm { vec4 norm[]; };
layout(binding = 7) readonly buffer StrengthWeights { vec4 strengthWeights[]; };

uint column = gl_WorkGroupID.x;
uint octets = (JOINS ? 4 : 1) * p.quads / 2;

// For each stream, its weight in a read or the block's weight in a join.
vec4 weights;
// How much of the old stream `i` goes into the new stream `j` is `transfers[i][j]`.
mat4 transfers;
shared mat4 sharedTransfers;
// A token's four strengths say how strongly the block's result joins each stream. Each is a dot product over the whole
// column: these are one thread's partial sums, and those of each group of eight threads.
vec4 strengths = vec4(0);
shared vec4 partialStrengths[THREADS / 8];

vec4 sigmoids(vec4 x) { return 1 / (1 + exp(-x)); }
float sumOf(vec4 x) { return (x.x + x.y) + (x.z + x.w); }

vec4 affineMixes(uint quad) { return mixes[column * p.mixQuads + quad] * scales[min(quad, 2)] + bases[quad]; }

// A softmax, and then Sinkhorn's iterations, which make the matrix's rows and columns each sum to one. The whole workgroup
// needs the same matrix, so one thread computes it.
void balanceTransfers() {
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        const vec4 scores = affineMixes(2 + i);
        const vec4 powers = exp(scores - max(max(scores.x, scores.y), max(scores.z, scores.w)));
        transfers[i] = powers / sumOf(powers) + p.floor;
    }
    for (uint turn = 1;; ++turn) {
        const vec4 factors = 1 / (transfers[0] + transfers[1] + transfers[2] + transfers[3] + p.floor);
        [[unroll]] for (uint i = 0; i < 4; ++i) transfers[i] *= factors;
        if (turn >= p.iterations) break;
        [[unroll]] for (uint i = 0; i < 4; ++i) transfers[i] *= 1 / (sumOf(transfers[i]) + p.floor);
    }
}

uint placeOf(uint stream, uint quad) { return (4 * column + stream) * p.quads + quad; }

// A quad of the column before its norm.
vec4 plainQuad(uint index) {
    const uint stream = index / p.quads, quad = index % p.quads;
    const vec4 only = vec4(equal(uvec4(stream), uvec4(0, 1, 2, 3)));
    vec4 sum = JOINS ? dot(weights, only) * other[column * p.quads + quad] : vec4(0);
    if (KIND == JOIN_GATED) return sum + streams[placeOf(stream, quad)];
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        const vec4 own = streams[placeOf(i, quad)];
        if (KIND == JOIN_MIXED) sum += own * dot(transfers[i], only);
        if (KIND == READ_MIXED) sum += own * weights[i];
        if (KIND == READ_GATED) sum += own * sigmoids(other[placeOf(i, quad)]) / 4;
        if (!FINDS_STRENGTHS) continue;
        [[unroll]] for (uint j = 0; j < 4; ++j) strengths[j] += dot(own, strengthWeights[(4 * j + i) * p.quads + quad]);
    }
    return sum;
}

Octet computed(uint octet, inout float squares) {
    const Octet own = Octet(plainQuad(2 * octet), plainQuad(2 * octet + 1));
    squares += dot(own.low, own.low) + dot(own.high, own.high);
    if (JOINS && gl_WorkGroupID.z == 0) {
        resultQuads[p.secondOffset + placeOf(0, 2 * octet)] = own.low;
        resultQuads[p.secondOffset + placeOf(0, 2 * octet + 1)] = own.high;
    }
    if (KIND != JOIN_GATED && KIND != READ_MIXED) return own;
    return Octet(own.low * norm[2 * octet], own.high * norm[2 * octet + 1]);
}

#include "conversion.glsl"

void storeStrengths() {
    const uint thread = gl_LocalInvocationID.x;
    [[unroll]] for (uint j = 0; j < 4; ++j) strengths[j] = sumOfEight(strengths[j]);
    if (thread % 8 == 0) partialStrengths[thread / 8] = strengths;
    barrier();
    if (thread != 0) return;
    [[unroll]] for (uint i = 1; i < THREADS / 8; ++i) strengths += partialStrengths[i];
    resultQuads[p.secondOffset + column] = strengths;
}

void main() {
    if (KIND == JOIN_GATED) weights = 2 * sigmoids(mixes[column] / 4);
    if (KIND == READ_MIXED) weights = sigmoids(affineMixes(0)) + p.floor;
    if (KIND == JOIN_MIXED) {
        weights = 2 * sigmoids(affineMixes(1));
        if (gl_LocalInvocationID.x == 0) {
            balanceTransfers();
            sharedTransfers = transfers;
        }
        barrier();
        transfers = sharedTransfers;
    }
    convertColumn();
    if (FINDS_STRENGTHS && gl_WorkGroupID.z == 0) storeStrengths();
}
