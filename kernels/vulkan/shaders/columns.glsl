// Writes the result of an operation that feeds products, as include/columns.h lays it out.
#extension GL_KHR_shader_subgroup_shuffle : require
#include "units.glsl"

// Only the shaders that finish another's result read it.
#ifndef RESULT_ACCESS
#define RESULT_ACCESS writeonly
#endif
layout(binding = 0) RESULT_ACCESS buffer Result { float result[]; };
layout(binding = 0) RESULT_ACCESS buffer ResultQuads { vec4 resultQuads[]; };
layout(binding = 0) RESULT_ACCESS buffer ResultOctets { uvec4 resultOctets[]; };

// The values of `Layout`.
const uint UNITS = 0, MATRICES = 1, TILES = 2;

// Where a column's octet lies among the numbers of a copy for `MATRICES` or `TILES`.
uint placeIn(uint arrangement, uint columns, uint column, uint place) {
    const uint run = arrangement == TILES ? 8 : 2;
    return (place / run * columns + column) * run + place % run;
}

// One converted copy. Its scales start at a float, and its numbers at an octet.
struct Copy {
    uint units;
    uint order;
    uint scales;
    uint octets;
};

struct Octet {
    vec4 low;
    vec4 high;
};

float largestOf(Octet values) {
    const vec4 four = max(abs(values.low), abs(values.high));
    return max(max(four.x, four.y), max(four.z, four.w));
}

// The power of two by which `largest` must be divided to lie between 2^`exponent` and twice that.
float scaleFor(float largest, uint exponent) {
    return uintBitsToFloat(clamp(floatBitsToUint(largest) >> 23, 32, 254) - exponent << 23);
}

// The order of an octet's values is that in which dequantize.glsl gives weights.
uvec4 scaledOctet(Octet values, float scale) {
    const float inverse = uintBitsToFloat((254 << 23) - floatBitsToUint(scale));
    return uvec4(toHalves(values.low.xzyw * inverse), toHalves(values.high.xzyw * inverse));
}

// For product.comp, which reads [column][i][unit]. Four lanes in a row call it, each with the unit's i-th octet.
void storeUnit(Copy copy, uint column, uint unit, uint i, Octet values) {
    float largest = largestOf(values);
    largest = max(largest, subgroupShuffleXor(largest, 1));
    largest = max(largest, subgroupShuffleXor(largest, 2));
    // That shader sums a unit in f16. Values below 16 leave room for weights of up to 128.
    const float scale = scaleFor(largest, 3);
    if (i == 0) result[copy.scales + column * copy.units + unit] = scale;
    resultOctets[copy.octets + (4 * column + i) * copy.units + unit] = scaledOctet(values, scale);
}
