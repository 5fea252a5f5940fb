// Eight lanes in a row multiply a row of `SIZE` unquantized weights by as many `inputs`, from `first` on.
// The shader defines those two, and `wordsAt(matrix, index)`, which reads 16 bytes of one of its matrices.

// ggml's numbers for the types.
const uint F32 = 0, F16 = 1, BF16 = 30;

vec4 fourInputs(uint at) {
    return vec4(inputs[at], inputs[at + 1], inputs[at + 2], inputs[at + 3]);
}

vec4 widened(uint type, uvec2 words) {
    return type == F16 ? fromHalves(words) : uintBitsToFloat((words.xxyy << uvec4(16, 0, 16, 0)) & 0xffff0000u);
}

float rowProduct(uint matrix, uint type, uint row, uint first) {
    float sum = 0;
    [[unroll]] for (uint start = 0; start < SIZE; start += 64) {
        const uint column = start + 8 * (gl_LocalInvocationID.x % 8), octet = (row * SIZE + column) / 8;
        if (SIZE % 64 != 0 && column >= SIZE) continue;
        const uvec4 words = wordsAt(matrix, type == F32 ? 2 * octet : octet);
        const vec4 low = type == F32 ? uintBitsToFloat(words) : widened(type, words.xy);
        const vec4 high = type == F32 ? uintBitsToFloat(wordsAt(matrix, 2 * octet + 1)) : widened(type, words.zw);
        sum += dot(low, fourInputs(first + column)) + dot(high, fourInputs(first + column + 4));
    }
    return sumOfEight(sum);
}
