// Carries the transform of rotate.glsl on to a larger block, whose further steps cross subgroups.
#include "rotate.glsl"

shared vec4 exchanged[THREADS];

// `block` is a power of two, from 32 to four times the workgroup's size. The whole workgroup must call this.
vec4 rotateBlock(vec4 four, uint block) {
    const uint thread = gl_LocalInvocationID.x;
    four = rotate(four);
    [[unroll]] for (uint apart = 8; apart < block / 4; apart *= 2) {
        if (apart > 8) barrier();
        exchanged[thread] = four;
        barrier();
        four = (exchanged[thread ^ apart] + ((thread & apart) == 0 ? four : -four)) * inversesqrt(2.0);
    }
    return four;
}
