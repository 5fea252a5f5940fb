// The Hadamard rotation of a block of 32 values or more, of which each thread holds four. rotate.glsl does the steps
// within 32 values. The further steps pair threads that may be in different subgroups, so they go through shared memory.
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
