#version 450
// The operation of include/zaya/router.h. A workgroup takes a token, and has a thread for each number of its state.
#include "common.glsl"
#include "sums.glsl"

layout(constant_id = 1) const uint SIZE = 256;
// At most `SIZE`. The last is to skip the experts.
layout(constant_id = 2) const uint CHOICES = 17;
layout(constant_id = 3) const uint FIRST_TYPE = 0;
layout(constant_id = 4) const uint SECOND_TYPE = 0;
layout(constant_id = 5) const uint SCORES_TYPE = 0;

layout(push_constant) uniform Parameters {
    // From one result to the next.
    uint stride;
    bool carries;
    float epsilon;
} p;

layout(binding = 0) writeonly buffer Results { uint results[]; };
layout(binding = 1) readonly buffer Own { float own[]; };
layout(binding = 2) readonly buffer Norm { float norm[]; };
layout(binding = 3) readonly buffer First { uvec4 firstWeights[]; };
layout(binding = 4) readonly buffer FirstBias { float firstBias[]; };
layout(binding = 5) readonly buffer Second { uvec4 secondWeights[]; };
layout(binding = 6) readonly buffer SecondBias { float secondBias[]; };
layout(binding = 7) readonly buffer Scores { uvec4 scoreWeights[]; };
layout(binding = 8) readonly buffer Balance { float balance[]; };
layout(binding = 9) readonly buffer Previous { float previous[]; };
layout(binding = 10) readonly buffer Carry { float carry[]; };

// Each layer of the network reads one half, and writes the other.
shared float inputs[2 * SIZE];

const uint FIRST = 0, SECOND = 1, SCORES = 2;

uvec4 wordsAt(uint matrix, uint index) {
    return matrix == FIRST ? firstWeights[index] : matrix == SECOND ? secondWeights[index] : scoreWeights[index];
}

#include "row-product.glsl"

// With the error function of Abramowitz and Stegun, 7.1.26, which is within 1.5e-7.
float gelu(float x) {
    const float t = 1 / (1 + 0.3275911 * inversesqrt(2.0) * abs(x));
    const float series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return max(x, 0) - abs(x) * series * exp(-x * x / 2) / 2;
}

void multiply(uint matrix, uint type, uint rows, uint from) {
    const uint thread = gl_LocalInvocationID.x;
    barrier();
    for (uint row = thread / 8; row < rows; row += THREADS / 8) {
        const float sum = rowProduct(matrix, type, row, from);
        if (thread % 8 != 0) continue;
        inputs[SIZE - from + row] = matrix == SCORES ? sum : gelu(sum + (matrix == FIRST ? firstBias[row] : secondBias[row]));
    }
}

void choose(uint token) {
    float most = inputs[SIZE], total = 0;
    [[unroll]] for (uint i = 1; i < CHOICES; ++i) most = max(most, inputs[SIZE + i]);
    [[unroll]] for (uint i = 0; i < CHOICES; ++i) total += exp(inputs[SIZE + i] - most);
    uint expert = 0;
    float best = 0, share = 0;
    [[unroll]] for (uint i = 0; i < CHOICES; ++i) {
        const float probability = exp(inputs[SIZE + i] - most) / total, score = probability + balance[i];
        if (i > 0 && !(score > best)) continue;
        best = score;
        share = i + 1 < CHOICES ? probability : 0;
        if (i + 1 < CHOICES) expert = i;
    }
    results[p.stride + token] = expert;
    results[2 * p.stride + token] = floatBitsToUint(share);
}

void main() {
    const uint i = gl_LocalInvocationID.x, token = gl_WorkGroupID.x, at = token * SIZE + i;
    float state = 0;
    if (i < SIZE) {
        state = p.carries ? own[at] + previous[at] * carry[i] : own[at];
        results[at] = floatBitsToUint(state);
    }
    const float scale = inversesqrt(sumOfAll(state * state) / SIZE + p.epsilon);
    if (i < SIZE) inputs[i] = state * scale * norm[i];
    multiply(FIRST, FIRST_TYPE, SIZE, 0);
    multiply(SECOND, SECOND_TYPE, SIZE, SIZE);
    multiply(SCORES, SCORES_TYPE, CHOICES, 0);
    barrier();
    if (i == 0) choose(token);
}
