// A unit is the 32 values of a row that one thread reads together.

// The values of `ggml_type`.
const uint F16 = 1, Q4_0 = 2, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13, Q6_K = 14;

// Which octet of the row is the unit's i-th. A K-quant's unit takes all the values of the bytes that it reads.
uint octetIndex(uint type, uint unit, uint i) {
    if (type == Q4_0 || type == Q8_0) return 4 * unit + i;
    if (type == Q4_K || type == Q5_K) return 8 * (unit / 2) + 2 * (unit % 2) + 4 * (i / 2) + i % 2;
    return 16 * (unit / 4) + unit % 4 + 4 * i;
}
