// The last step of include/delta-net.h: each head's norm, and its gates. A thread has one octet of a token's head.
// The shader that includes this defines SIGMOID_GATES, HEAD, `p.copy`, `p.epsilon`, the buffers `gates` and `norm`, and
// `scannedQuad(row, quad)`, which reads the scan's result. A row is one head of one token.

Octet gateAt(uint row, uint octet) { return Octet(gates[row * HEAD / 4 + 2 * octet], gates[row * HEAD / 4 + 2 * octet + 1]); }

vec4 opened(vec4 gate) { return (SIGMOID_GATES ? vec4(1) : gate) / (1 + exp(-gate)); }

Octet gatedOctet(uint row, uint octet, Octet gate) {
    float squares = 0;
    [[unroll]] for (uint first = 0; first < HEAD / 4; first += 8) {
        const vec4 four = scannedQuad(row, first + gl_LocalInvocationID.x % 8);
        squares += dot(four, four);
    }
    const float factor = inversesqrt(sumOfEight(squares) / HEAD + p.epsilon);
    return Octet(factor * scannedQuad(row, 2 * octet) * norm[2 * octet] * opened(gate.low),
                 factor * scannedQuad(row, 2 * octet + 1) * norm[2 * octet + 1] * opened(gate.high));
}

void storeValues(uint row, uint octet, Octet own) {
    resultQuads[row * HEAD / 4 + 2 * octet] = own.low;
    resultQuads[row * HEAD / 4 + 2 * octet + 1] = own.high;
}

// `place` is the octet's in the head's part of the converted copy.
void storeOctet(uint token, uint heads, uint head, uint place, Octet own) {
    storeValues(token * heads + head, octetIndex(p.copy.order, place / 4, place % 4), own);
    if (p.copy.units != 0) storeUnit(p.copy, token, head * HEAD / 32 + place / 4, place % 4, own);
}
