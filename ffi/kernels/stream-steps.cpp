#include "stream-steps.h"

#include "streams.h"

namespace engine {

ggml_tensor* stream_steps(Operands& operands, const Json& operation, bool fused) {
    ggml_context* context = operands.context();
    const StreamBuilder builder({context, [&](ggml_tensor*, const ggml_tensor*) { return fused; }, nullptr, 1e-6f});
    const int64_t width = operation.at("width"), tokens = operation.at("tokens");
    const auto weights = [&](int64_t size, int64_t rows = 1) {
        return operands.random(GGML_TYPE_F32, {size, rows, 1}, 2);
    };
    const auto product = [&](ggml_tensor* x, int64_t rows) {
        const float limit = std::sqrt(3.0f / x->ne[0]);
        return ggml_mul_mat(context, operands.random(type_named(operation.at("type")), {x->ne[0], rows, 1}, limit), x);
    };
    ggml_tensor *old = operands.input({width, STREAMS, tokens}, 1), *block = operands.input({width, tokens, 1}, 2);

    Streams joined;
    ggml_tensor* read;
    if (operation.at("connection") == "gated") {
        ggml_tensor *strengths = operands.input({STREAMS, tokens, 1}, 8), *norm = weights(width, STREAMS);
        joined = builder.join(old, block, strengths, norm);
        ggml_tensor* inner = ggml_silu(context, ggml_scale(context, product(joined.normed, 64), 1.5f));
        const GatedRead gated =
            builder.read(joined, product(inner, STREAMS * width), product(joined.normed, STREAMS), norm);
        // The next join shows the strengths.
        read = gated.input;
        joined = builder.join(joined.plain, block, ggml_scale(context, gated.strengths, 4), norm);
    } else {
        constexpr int64_t MIXES = (2 + STREAMS) * STREAMS;
        Mixing mixing{operands.input({MIXES, tokens, 1}, 2), weights(3), weights(MIXES), 20, 1e-6f};
        joined = builder.join(old, block, mixing);
        mixing.mixes = product(joined.normed, MIXES);
        read = builder.read(joined.plain, mixing, weights(width));
    }
    return ggml_concat(context, ggml_concat(context, product(read, width), read, 0), builder.flat(joined.plain), 0);
}

}  // namespace engine
