#extension GL_KHR_shader_subgroup_shuffle : require

// The sum over eight lanes in a row.
float sumOfEight(float value) {
    [[unroll]] for (uint apart = 1; apart < 8; apart *= 2) value += subgroupShuffleXor(value, apart);
    return value;
}

shared float partialSums[THREADS / 8];

// The sum over a workgroup whose size is a multiple of 64. A shader may call it once.
float sumOfAll(float value) {
    const uint thread = gl_LocalInvocationID.x;
    value = sumOfEight(value);
    if (thread % 8 == 0) partialSums[thread / 8] = value;
    barrier();
    float sum = 0;
    [[unroll]] for (uint i = 0; i < THREADS / 64; ++i) sum += partialSums[8 * i + thread % 8];
    return sumOfEight(sum);
}
