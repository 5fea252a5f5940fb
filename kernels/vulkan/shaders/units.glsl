// A unit is the 32 values of a row that one thread reads together.
#ifndef UNITS_GLSL
#define UNITS_GLSL

// The values of `ggml_type`.
const uint F16 = 1, Q4_0 = 2, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13, Q6_K = 14;
const uint IQ2_XXS = 16, IQ3_XXS = 18, IQ4_NL = 20, IQ3_S = 21, IQ4_XS = 23, BF16 = 30, MXFP4 = 39;

// The values of `UnitOrder`. A K-quant's unit takes all the values of the bytes that it reads, which lie apart.
const uint CONSECUTIVE = 0, WITHIN_64 = 1, WITHIN_128 = 2;

// Which octet of the row is the unit's i-th.
uint octetIndex(uint order, uint unit, uint i) {
    if (order == CONSECUTIVE) return 4 * unit + i;
    if (order == WITHIN_64) return 8 * (unit / 2) + 2 * (unit % 2) + 4 * (i / 2) + i % 2;
    return 16 * (unit / 4) + unit % 4 + 4 * i;
}

#endif
