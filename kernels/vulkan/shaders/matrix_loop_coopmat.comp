#version 450
// The operation of include/matrix-loop.h.
#define COOPMAT
#include "common.glsl"

layout(constant_id = 1) const uint LANES = 32;

layout(push_constant) uniform Parameters {
    uint products;
    // It is 1, which the compiler must not know.
    float factor;
} p;

layout(binding = 0) writeonly buffer Result { float result[]; };

// A product must wait for the last one on the same sums.
const uint CHAINS = 8;

void main() {
    const LeftMatrix left = LeftMatrix(float16_t(p.factor));
    const RightMatrix right = RightMatrix(float16_t(p.factor));
    SumMatrix sums[CHAINS];
    // The chains start apart, or the compiler would compute only one.
    [[unroll]] for (uint i = 0; i < CHAINS; ++i) sums[i] = SumMatrix(float(2 * i) - float(CHAINS - 1));
    [[dont_unroll]] for (uint done = 0; done < p.products; done += CHAINS) {
        [[unroll]] for (uint i = 0; i < CHAINS; ++i) sums[i] = coopMatMulAdd(left, right, sums[i]);
    }
    [[unroll]] for (uint i = 1; i < CHAINS; ++i) sums[0] = sums[0] + sums[i];
    coopMatStore(sums[0], result, 256 * (gl_WorkGroupID.x * gl_NumSubgroups + gl_SubgroupID), 16, BY_ROWS);
}
