// The values of `Activation`.
const uint SWIGLU = 1, GEGLU = 2, SWIGLU_OAI = 3, SIGMOID = 4, SWIGLU_CLAMP = 5, SILU = 6;

float sigmoid(float x) { return 1 / (1 + exp(-x)); }

// `value` times a function of `gate`, as ggml computes it.
float gated(uint activation, float gate, float value, float alpha, float limit) {
    if (activation == SIGMOID) return sigmoid(gate) * value;
    if (activation == SWIGLU) return gate * sigmoid(gate) * value;
    // GELU's approximation by tanh, since 1 + tanh(x) is twice the sigmoid of 2x.
    if (activation == GEGLU) return gate * sigmoid(1.5957691216 * gate * (1 + 0.044715 * gate * gate)) * value;
    if (activation == SILU) return alpha * value * sigmoid(alpha * value);
    const float bounded = min(gate, limit);
    if (activation == SWIGLU_CLAMP) return bounded * sigmoid(bounded) * clamp(value, -limit, limit);
    return bounded * sigmoid(alpha * bounded) * (1 + clamp(value, -limit, limit));
}

vec4 gatedQuad(uint activation, vec4 gates, vec4 values, float alpha, float limit) {
    [[unroll]] for (uint i = 0; i < 4; ++i) values[i] = gated(activation, gates[i], values[i], alpha, limit);
    return values;
}
