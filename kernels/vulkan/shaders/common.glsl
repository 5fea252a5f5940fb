#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#ifdef COOPMAT
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require

#define LeftMatrix coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseA>
#define RightMatrix coopmat<float16_t, gl_ScopeSubgroup, 16, 16, gl_MatrixUseB>
#define SumMatrix coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#endif

layout(local_size_x_id = 0) in;
const uint THREADS = gl_WorkGroupSize.x;

// An octet is eight f16 values in a uvec4. Shared memory holds those, since 16 bytes is its widest access.
uvec2 toHalves(vec4 values) {
    return uvec2(packFloat2x16(f16vec2(values.xy)), packFloat2x16(f16vec2(values.zw)));
}

vec4 fromHalves(uvec2 halves) {
    return vec4(unpackFloat2x16(halves.x), unpackFloat2x16(halves.y));
}

// Exchanges the second and third of four f16 values.
uvec2 swapMiddle(uvec2 halves) {
    return uvec2((halves.x & 0xffff) | (halves.y << 16), (halves.x >> 16) | (halves.y & 0xffff0000));
}

uvec4 timesHalf(uvec4 octet, float16_t factor) {
    [[unroll]] for (uint pair = 0; pair < 4; ++pair) octet[pair] = packFloat2x16(unpackFloat2x16(octet[pair]) * factor);
    return octet;
}

float dotOctets(uvec4 a, uvec4 b) {
    return dot(fromHalves(a.xy), fromHalves(b.xy)) + dot(fromHalves(a.zw), fromHalves(b.zw));
}
