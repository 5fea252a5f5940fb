#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require

// The orthonormal Hadamard transform of 32 values, of which eight lanes in a row hold four each: five butterfly steps.
vec4 rotate(vec4 four) {
    four = four.xxzz + four.yyww * vec4(1, -1, 1, -1);
    four = four.xyxy + four.zwzw * vec4(1, 1, -1, -1);
    [[unroll]] for (uint apart = 1; apart < 8; apart *= 2) {
        four = subgroupShuffleXor(four, apart) + ((gl_SubgroupInvocationID & apart) == 0 ? four : -four);
    }
    return four * inversesqrt(32.0);
}
